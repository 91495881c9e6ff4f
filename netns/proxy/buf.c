#include "netns/proxy/buf.h"

#include <stdlib.h>
#include <string.h>

static size_t stored;

bool buf_add(struct buf *buf, const void *data, size_t length) {
    if (!length) return true;
    if (length > MAX_BUFFERED_BYTES - stored) return false;
    char *start = buf->data ? buf->data - buf->consumed : NULL;
    if (start && buf->consumed) buf->data = memmove(start, buf->data, buf->length);
    stored -= buf->consumed;
    buf->consumed = 0;
    char *grown = realloc(start, buf->length + length);
    if (!grown) return false;
    memcpy(grown + buf->length, data, length);
    buf->data = grown;
    buf->length += length;
    stored += length;
    return true;
}

void buf_consume(struct buf *buf, size_t length) {
    if (!length) return;
    buf->data += length;
    buf->consumed += length;
    buf->length -= length;
    if (buf->length) return;
    stored -= buf->consumed;
    free(buf->data - buf->consumed);
    *buf = (struct buf){0};
}
