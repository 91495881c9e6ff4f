/* The state of one connection. lifecycle.c drives it, and calls on filter.c and broker.c, which also change
 * it. */
#pragma once

#include "netns/proxy/dial/dial.h"
#include "netns/proxy/relay/flow.h"
#include "netns/proxy/relay/inspect.h"

enum role {
    ROLE_TRANSPARENT,
    ROLE_HOST_PORT,
    ROLE_PUBLISHED,
    ROLE_CONNECT,
    ROLE_PLAIN_HTTP,
};

/* Whether the client knows that it speaks to a proxy. */
static inline bool role_is_explicit(enum role role) {
    return role == ROLE_CONNECT || role == ROLE_PLAIN_HTTP;
}

enum phase {
    PHASE_REQUEST, /* the client has yet to say where it wants to go */
    PHASE_QUEUED,  /* for a place under the ceiling */
    PHASE_DIALLING,
    PHASE_HANDSHAKE, /* TLS is being ended on both sides */
    PHASE_RELAYING,
    PHASE_FLUSHING, /* nothing more is read, and what was written is on its way */
};

struct connection {
    LIST_ENTRY(connection) link;
    struct proxy *proxy;
    enum role role;
    enum phase phase;
    struct endpoint to;
    struct dial *dial;
    struct side inner, outer; /* towards the tree, and away from it */
    struct flow out, back;
    struct event timer;
    int flush_tries;
    bool counted;        /* against the ceiling */
    bool broken;         /* both ends are to see a failure */
    bool switching_host; /* the next plain request is for another host */

    struct inspector inspector;
    struct buf held;      /* read from the tree, and not yet cleared */
    size_t sent_early;    /* of `held` */
    bool held_incomplete; /* `held` is the start of something that cannot pass until it is whole */
    bool can_intercept;   /* it leads to a bound host, and nothing has been sent, so TLS can still be ended */
    bool awaiting_reply;  /* `held` waits for the end of a reply */
    bool to_upstream_proxy; /* `outer` is the chained proxy itself */
};

/* Records a decision about this connection. `detail` may be NULL. */
void connection_note(const struct connection *connection, enum verdict verdict, const char *detail);
