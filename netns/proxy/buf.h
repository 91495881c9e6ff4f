/* Bytes that a connection has to keep. Zeroed is empty, and an empty store holds no memory. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>

/* For all stores together. */
enum { MAX_STORED_BYTES = 32 << 20 };
#define STORES_FULL "the proxy's 32 MiB of buffers are full"

struct store {
    char *data;
    size_t length, consumed; /* `data` is `consumed` bytes into its allocation */
};

MUST_USE bool store_add(struct store *store, const void *data, size_t length);
void store_consume(struct store *store, size_t length);
static inline void store_clear(struct store *store) { store_consume(store, store->length); }
