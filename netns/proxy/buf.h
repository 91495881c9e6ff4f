/* A byte queue on the heap. Zeroed is empty, and an empty one holds no memory. */
#pragma once

#include "base/format/codec.h"

/* The limit for all buffers together. */
enum { MAX_BUFFERED_BYTES = 32 << 20 };
#define BUFFERS_FULL "the proxy's 32 MiB of buffers are full"

struct buf {
    char *data;
    size_t length, consumed; /* `data` is `consumed` bytes into its allocation */
    size_t capacity;
};

MUST_USE bool buf_add(struct buf *buf, const void *data, size_t length);
MUST_USE bool buf_printf(struct buf *buf, const char *format, ...) PRINTF(2);
/* Appends all of `from`, and leaves that empty. */
MUST_USE bool buf_move(struct buf *buf, struct buf *from);
void buf_consume(struct buf *buf, size_t length);
void buf_clear(struct buf *buf);
/* Whether so much of the limit is in use that nothing should be read ahead. */
bool buf_is_scarce(void);
static inline struct bytes buf_bytes(const struct buf *buf) { return (struct bytes){buf->data, buf->length}; }
