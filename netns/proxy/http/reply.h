/* Parses the head of a reply (RFC 9112 sections 4 to 6). Pure. */
#pragma once

#include "netns/proxy/buf.h"
#include "netns/proxy/http/syntax.h"

enum { MAX_REPLY_HEAD_BYTES = 80 << 10 };
enum {
    HTTP_CONTINUE = 100,
    HTTP_SWITCHING_PROTOCOLS = 101,
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_REDIRECTION = 300,
    HTTP_NOT_MODIFIED = 304
};

/* Points into the bytes that were parsed. */
struct http_reply {
    unsigned status;
    bool http_1_0;
    struct bytes status_line, fields; /* with their CRLFs, and without the empty line */
    bool has_length;
    uint64_t content_length;
    bool has_codings; /* it has Transfer-Encoding, which outranks a length */
    bool chunked, has_other_codings;
};

/* Moves a head from `input` to `head`, with CRLFs, no folding and no empty line. `head` stays empty if more
 * bytes are needed. Returns NULL, or what is wrong. `*searched` is as for http_parse_request. */
const char *http_take_reply_head(struct buf *input, size_t *searched, struct buf *head);
/* For such a head. */
const char *http_parse_reply(struct bytes head, struct http_reply *out);
