/* The head of an HTTP/1 request. What servers could read in two ways is rejected. */
#pragma once

#include "base/codec.h"
#include "netns/proxy/store.h"
#include "policy/endpoint.h"

enum { MAX_HEAD_BYTES = 64 << 10, MAX_HEADERS = 200, HTTP_PORT = 80 };

/* Points into the bytes that were parsed. */
struct http_request {
    size_t length; /* of the head; 0 if more bytes are needed */
    struct bytes method, path, version, fields;
    bool connect, has_target, has_host;
    struct endpoint target; /* of CONNECT, or of an absolute URL */
    struct endpoint host;
    bool upgrade, chunked;
    uint64_t body; /* its length, unless it is chunked */
};

bool http_is_token(char byte);
/* NULL, or what is wrong with it. `*searched` starts at 0, and saves looking through the same bytes again. */
const char *http_parse_request(const char *data, size_t length, size_t *searched, struct http_request *out);
/* The head as a proxy passes it on for `to`: to that server, or if `absolute` to another proxy. */
MUST_USE bool http_forward_request(const struct http_request *request, const struct endpoint *to,
                                   bool absolute, struct store *out);
/* A chunk's size line, or a trailer field: NULL or what is wrong. `*line` is 0 if more bytes are needed. */
const char *http_parse_chunk_size(const char *data, size_t length, size_t *line, uint64_t *size);
const char *http_parse_trailer(const char *data, size_t length, size_t *line);
