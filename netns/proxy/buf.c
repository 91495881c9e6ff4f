#include "netns/proxy/buf.h"

#include <stdlib.h>
#include <string.h>

static size_t total_buffered;

bool buf_add(struct buf *buf, const void *data, size_t length) {
    if (!length) return true;
    if (length > MAX_BUFFERED_BYTES - total_buffered) return false;
    char *start = buf->data ? buf->data - buf->consumed : NULL;
    if (start && buf->consumed) buf->data = memmove(start, buf->data, buf->length);
    total_buffered -= buf->consumed;
    buf->consumed = 0;
    char *grown = realloc(start, buf->length + length);
    if (!grown) return false;
    memcpy(grown + buf->length, data, length);
    buf->data = grown;
    buf->length += length;
    total_buffered += length;
    return true;
}

void buf_consume(struct buf *buf, size_t length) {
    if (!length) return;
    buf->data += length;
    buf->consumed += length;
    buf->length -= length;
    if (buf->length) return;
    total_buffered -= buf->consumed;
    free(buf->data - buf->consumed);
    *buf = (struct buf){0};
}
