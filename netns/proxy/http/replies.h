/* Finds where each reply ends, on a connection that has one request at a time (RFC 9112 section 6.3). It only
 * watches: the bytes reach the client whatever it makes of them. */
#pragma once

#include "netns/proxy/http/request.h"

/* The largest head of a reply. No more than one line of it is kept at a time. */
enum { MAX_REPLY_HEAD_BYTES = 80 << 10 };

enum reply_state {
    REPLY_COMPLETE,
    REPLY_DUE,      /* a body that runs until the connection closes stays due */
    REPLY_SWITCHED, /* the connection now carries another protocol, or a tunnel */
    REPLY_GARBLED,  /* the reply is malformed, ambiguous, too large, or answers no request */
};

struct http_replies;

/* NULL if memory has run out. */
struct http_replies *http_replies_create(void);
/* Accepts NULL. */
void http_replies_free(struct http_replies *replies);
/* Call it as `request` is sent, and only in REPLY_COMPLETE. */
void http_replies_expect(struct http_replies *replies, const struct http_request *request);
/* Takes the server's next bytes, which may be cut anywhere. */
void http_replies_follow(struct http_replies *replies, const char *data, size_t length);
enum reply_state http_replies_state(const struct http_replies *replies);
