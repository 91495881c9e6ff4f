/* The head of an HTTP/1 request, and where its reply ends. What servers could read in two ways is rejected.
 */
#pragma once

#include "base/format/codec.h"
#include "netns/proxy/buf.h"
#include "policy/net/endpoint.h"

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
/* In any case. */
bool http_is(struct bytes text, const char *word);
/* NULL, or what is wrong with it. `*searched` starts at 0, and saves looking through the same bytes again. */
const char *http_parse_request(const char *data, size_t length, size_t *searched, struct http_request *out);
typedef MUST_USE bool http_value_writer(void *argument, struct bytes name, struct bytes value,
                                        struct buf *out);
/* The head as a proxy passes it on for `to`: to that server, or if `absolute` to another proxy. `write_value`
 * may be NULL. */
MUST_USE bool http_forward_request(const struct http_request *request, const struct endpoint *to,
                                   bool absolute, http_value_writer *write_value, void *argument,
                                   struct buf *out);
/* A chunk's size line, or a trailer field: NULL or what is wrong. `*line` is 0 if more bytes are needed. */
const char *http_parse_chunk_size(const char *data, size_t length, size_t *line, uint64_t *size);
const char *http_parse_trailer(const char *data, size_t length, size_t *line);

/* Follows the replies on a connection that has one request at a time. The caller frees it. */
struct http_replies;
enum reply_state { REPLY_COMPLETE, REPLY_DUE, REPLY_SWITCHED, REPLY_GARBLED };

struct http_replies *http_replies_create(void);
void http_replies_expect(struct http_replies *replies, const struct http_request *request);
void http_replies_follow(struct http_replies *replies, const char *data, size_t length);
enum reply_state http_replies_state(const struct http_replies *replies);
