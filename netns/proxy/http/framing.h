/* Finds where the body of an HTTP/1 message ends (RFC 9112 sections 6 and 7). Pure. */
#pragma once

#include "netns/proxy/http/syntax.h"

/* The longest chunk size line or trailer field, with its CRLF. */
enum { MAX_BODY_LINE_BYTES = 8 << 10 };

enum http_body_part { BODY_END, BODY_CONTENT, BODY_CHUNK_SIZE, BODY_CHUNK_CRLF, BODY_TRAILER };

/* A position in a body. Zeroed is the end. */
struct http_body {
    enum http_body_part next;
    uint64_t content_length;
    bool padded_sizes; /* whitespace may follow a chunk's size, even with no extension */
};

/* Accepts only decimal digits, up to INT64_MAX. */
MUST_USE bool http_parse_content_length(struct bytes value, uint64_t *out);

/* The start of a body. `content_length` is ignored if it is chunked. */
struct http_body http_body_start(bool chunked, uint64_t content_length);
/* Steps over the next part of the body, which starts at `data`. Returns NULL, or what is wrong with it.
 * `*size` is 0 if more bytes are needed. It can exceed `length`, since content is not examined. */
const char *http_body_step(struct http_body *body, const char *data, size_t length, uint64_t *size);
