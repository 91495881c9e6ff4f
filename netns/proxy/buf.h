/* A byte queue on the heap. Zeroed is empty, and an empty one holds no memory. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>

/* The limit for all buffers together. */
enum { MAX_BUFFERED_BYTES = 32 << 20 };
#define BUFFERS_FULL "the proxy's 32 MiB of buffers are full"

struct buf {
    char *data;
    size_t length, consumed; /* `data` is `consumed` bytes into its allocation */
};

MUST_USE bool buf_add(struct buf *buf, const void *data, size_t length);
void buf_consume(struct buf *buf, size_t length);
static inline void buf_clear(struct buf *buf) { buf_consume(buf, buf->length); }
