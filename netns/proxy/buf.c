#include "netns/proxy/buf.h"

/* A larger buffer gets a quarter more than it needs, so that a queue is not copied at each addition. */
enum { EXACT_BYTES = 64 << 10 };

static size_t total_buffered;

bool buf_is_scarce(void) { return total_buffered > MAX_BUFFERED_BYTES / 4; }

static bool make_room(struct buf *buf, size_t needed) {
    char *start = buf->data ? buf->data - buf->consumed : NULL;
    size_t capacity = needed > EXACT_BYTES ? needed + needed / 4 : needed;
    if (start && buf->consumed) buf->data = memmove(start, buf->data, buf->length);
    buf->consumed = 0;
    if (capacity <= buf->capacity) return true;
    char *grown =
        capacity - buf->capacity <= MAX_BUFFERED_BYTES - total_buffered ? realloc(start, capacity) : NULL;
    if (!grown) return false;
    total_buffered += capacity - buf->capacity;
    buf->data = grown;
    buf->capacity = capacity;
    return true;
}

bool buf_add(struct buf *buf, const void *data, size_t length) {
    if (!length) return true;
    if (length > MAX_BUFFERED_BYTES) return false;
    if (length > buf->capacity - buf->consumed - buf->length && !make_room(buf, buf->length + length))
        return false;
    memcpy(buf->data + buf->length, data, length);
    buf->length += length;
    return true;
}

bool buf_printf(struct buf *buf, const char *format, ...) {
    ARENA_SCOPE;
    va_list arguments;
    va_start(arguments, format);
    const char *text = text_vformat(format, arguments);
    va_end(arguments);
    return buf_add(buf, text, strlen(text));
}

bool buf_move(struct buf *buf, struct buf *from) {
    if (buf->length && !buf_add(buf, from->data, from->length)) return false;
    if (!buf->length) {
        buf_clear(buf);
        *buf = *from;
        *from = (struct buf){0};
    }
    buf_clear(from);
    return true;
}

void buf_consume(struct buf *buf, size_t length) {
    if (!length) return;
    buf->data += length;
    buf->consumed += length;
    buf->length -= length;
    if (!buf->length) buf_clear(buf);
}

void buf_clear(struct buf *buf) {
    if (buf->data) free(buf->data - buf->consumed);
    total_buffered -= buf->capacity;
    *buf = (struct buf){0};
}
