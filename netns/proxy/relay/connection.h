/* The state of one connection, which lifecycle.c, filter.c and intercept/ share. */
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
    PHASE_ASKING,  /* waiting for the user's answer */
    PHASE_QUEUED,  /* waiting until the concurrency ceiling has room */
    PHASE_DIALLING,
    PHASE_HANDSHAKE, /* the server has answered, and the client's connect may now complete */
    PHASE_RELAYING,
    PHASE_INTERCEPTED, /* its session has taken it over */
    PHASE_FLUSHING,    /* nothing more is read; the kernel is still sending what was written */
};

#define TOO_MANY_CONNECTIONS "the proxy holds at most 16384 connections"
#define NO_DESCRIPTORS "the proxy is out of descriptors; raise ulimit -Hn"

/* A client's connect that has yet to complete. */
struct client_connect {
    /* With 0 it may complete. With an errno, which may follow a 0, it must fail, and `connection` is NULL. */
    void (*on_outcome)(struct client_connect *handshake, int outcome);
    struct connection *connection;
};

struct connection {
    LIST_ENTRY(connection) link;
    struct proxy *proxy;
    enum role role;
    enum phase phase;
    struct endpoint to;
    struct once once;
    struct resolved resolved;
    struct endpoint claimed; /* the last name that a client asked for, with the port of `to` */
    struct dial *dial;
    struct client_connect *handshake; /* until there is an `inner`; or NULL */
    struct side inner, outer;         /* the sandbox's side, and the remote side */
    struct flow out, back;
    struct event timer;
    int flush_tries;
    bool counted;        /* against max_concurrent_connections */
    bool broken;         /* both sockets will be reset */
    bool switching_host; /* the next plain request is for another host */

    struct inspector inspector;
    struct buf held;      /* read from the sandbox, and not yet allowed to pass */
    size_t sent_early;    /* how many bytes of `held` have been sent already */
    bool held_incomplete; /* `held` starts a head or line that cannot pass until it is whole */
    bool intercepts;      /* nothing is sent until it is known whether the client speaks TLS or HTTP */
    bool peeks;           /* its bytes pass unchecked, and the first are looked at only for `claimed` */
    enum session_start start;
    bool offers_http2, offers_http1; /* in its ClientHello */
    struct session *session;         /* or NULL */
    bool to_upstream_proxy;          /* `outer` is the upstream proxy itself, not a tunnel through it */
};

/* Records a decision about this connection. `detail` may be NULL. */
void connection_note(const struct connection *connection, enum verdict verdict, const char *detail);
