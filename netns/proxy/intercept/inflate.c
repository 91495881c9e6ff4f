#define ZLIB_CONST
#include "netns/proxy/intercept/inflate.h"

#include <zlib.h>

enum { GZIP_FIRST_BYTE = 0x1f, DETECT_HEADER = 32 };

struct inflater {
    z_stream stream;
    bool in_stream;
};

struct inflater *inflater_create(void) {
    struct inflater *inflater = calloc(1, sizeof *inflater);
    if (inflater && inflateInit2(&inflater->stream, MAX_WBITS) == Z_OK) return inflater;
    free(inflater);
    return NULL;
}

void inflater_free(struct inflater *inflater) {
    if (inflater) inflateEnd(&inflater->stream);
    free(inflater);
}

/* Some servers send deflate without zlib's header. A gzip file can be several streams. */
static bool begin_stream(struct inflater *inflater, uint8_t first) {
    bool has_header = first == GZIP_FIRST_BYTE || (first & 0x8f) == Z_DEFLATED;
    return inflater->in_stream =
               inflateReset2(&inflater->stream, has_header ? MAX_WBITS + DETECT_HEADER : -MAX_WBITS) == Z_OK;
}

bool inflater_step(struct inflater *inflater, struct bytes *input, char *out, size_t *length) {
    z_stream *stream = &inflater->stream;
    if (!inflater->in_stream && !input->length) return *length = 0, true;
    if (!inflater->in_stream && !begin_stream(inflater, *(const uint8_t *)input->data)) return false;
    stream->next_in = input->data;
    stream->avail_in = (uInt)input->length;
    stream->next_out = (Bytef *)out;
    stream->avail_out = (uInt)*length;
    int result = inflate(stream, Z_SYNC_FLUSH);
    *input = (struct bytes){stream->next_in, stream->avail_in};
    *length -= stream->avail_out;
    inflater->in_stream = result != Z_STREAM_END;
    return result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR;
}

bool inflater_is_whole(const struct inflater *inflater) { return !inflater->in_stream; }
