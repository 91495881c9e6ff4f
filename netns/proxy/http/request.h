/* Parses the head of an HTTP/1 request. Anything that servers could read in two ways is rejected. Pure. */
#pragma once

#include "netns/proxy/http/syntax.h"
#include "policy/net/endpoint.h"

enum { MAX_HEAD_BYTES = 64 << 10, MAX_HEADERS = 200, HTTP_PORT = 80 };

/* Points into the bytes that were parsed. */
struct http_request {
    size_t length; /* of the head; 0 if more bytes are needed */
    struct bytes method, path, version, fields;
    bool connect, has_target, has_host;
    struct endpoint target; /* of CONNECT, or of an absolute URL */
    struct endpoint host;
    bool upgrade; /* it has an Upgrade field, and Connection names that */
    bool expects_continue, asks_to_close;
    bool chunked, has_other_codings; /* the second come before chunked in Transfer-Encoding */
    uint64_t content_length;
};

/* Returns NULL, or what is wrong with the request. `*searched` starts at 0. It records how far the end of the
 * head has been looked for, so that a call with more bytes does not start again. */
const char *http_parse_request(const char *data, size_t length, size_t *searched, struct http_request *out);
/* Whether it asks for an upgrade that an intercepted connection passes on. One to HTTP/2 or to TLS is only an
 * offer, and would hide the requests that follow. */
bool http_upgrade_passes(const struct http_request *request);
