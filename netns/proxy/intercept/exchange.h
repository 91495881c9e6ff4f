/* One request and its reply, on an intercepted connection of either version of HTTP. Heads and trailers are
 * in the syntax of HTTP/1.1, without the empty line, and bodies have no framing. The caller puts in what it
 * receives, and sends on what comes out in the two messages. */
#pragma once

#include "netns/proxy/http/reply.h"
#include "netns/proxy/intercept/messages.h"
#include "netns/proxy/proxy.h"
#include "netns/proxy/relay/decide.h"

/* While a message has this much to send, no more should be put in. */
enum { BACKLOG_BYTES = 64 << 10 };

static inline bool is_backlog(size_t unsent) {
    return unsent >= BACKLOG_BYTES || (unsent && buf_is_scarce());
}

/* What may be sent on. The caller consumes the buffers. */
struct outgoing {
    bool is_ready; /* until then, nothing may be */
    bool has_ended;
    enum { LENGTH_AS_RECEIVED, LENGTH_IN_HEAD, LENGTH_UNKNOWN } length;
    struct buf head, body, trailers;
};

/* What all exchanges of a connection share. */
struct route {
    struct proxy *proxy;
    const struct endpoint *to;
    bool has_tls; /* secrets are sent only then */
    bool to_upstream_proxy;
};

enum reply_handling {
    REPLY_UNCHANGED,
    REPLY_MASKED,  /* after it has been decoded, if it has a coding */
    REPLY_SCANNED, /* its coding was not asked for, so it stays as it is unless it holds a secret */
    REPLY_HELD,    /* until it is whole, for the login to rewrite */
};

struct exchange {
    const struct route *route;
    struct outgoing to_server, to_client;
    bool is_refused;     /* `to_client` is our own reply, and the rest of the request is dropped */
    bool waits_for_body; /* that reply is for git, which reads none before it has sent all */
    bool owes_continue;  /* the body is needed here, and the client awaits a 100. The caller clears it */
    bool has_failed;     /* it has been recorded, and the client has to see the exchange break off */

    struct buf request_head;
    struct http_request request;
    bool is_allowed, accepts_codings;
    bool sent_more;               /* than `sent` holds */
    size_t judged;                /* how much of the body the last decision saw */
    struct login_exchange *login; /* or NULL */
    struct buf sent;              /* the start of the body, for a host that may repeat a token from it */

    struct buf reply_head;
    struct http_reply reply;
    enum reply_handling handling;
    struct buf coded;                /* received, and not yet sent on */
    size_t scanned;                  /* how much of that the inflater has had */
    size_t mark, decoded_since_mark; /* an earlier value of `scanned`, and what the inflater gave since */
    bool reply_has_ended;
    struct inflater *inflater; /* or NULL */
    struct message_masker masker;
    bool may_issue;
    struct buf issuing; /* a copy of the body, to look for tokens in */
};

/* exchange.c. `head` has the empty line, and has passed http_parse_request. NULL if memory has run out. */
struct exchange *exchange_begin(const struct route *route, struct bytes head, bool has_body);
void exchange_add_request_body(struct exchange *exchange, struct bytes more);
void exchange_end_request(struct exchange *exchange, struct bytes trailers);
/* Records why, and answers the client with that if nothing has been sent to it yet. */
void exchange_refuse(struct exchange *exchange, const struct decision *decision);
/* The same for a fault that is not a refusal. */
void exchange_fail(struct exchange *exchange, const char *problem);
/* Accepts NULL. */
void exchange_free(struct exchange *exchange);

/* exchange_reply.c. An interim reply is only masked, in place. */
void exchange_mask_interim(const struct exchange *exchange, struct buf *head);
/* Takes a head that has passed http_parse_reply. */
void exchange_begin_reply(struct exchange *exchange, struct buf *head, bool has_body);
void exchange_add_reply_body(struct exchange *exchange, struct bytes more);
void exchange_end_reply(struct exchange *exchange, struct bytes trailers);
/* Decodes a little more, if there is room. Returns whether it did. */
bool exchange_advance_reply(struct exchange *exchange);
/* Whether more of the reply's body should be put in. */
bool exchange_wants_reply(const struct exchange *exchange);
