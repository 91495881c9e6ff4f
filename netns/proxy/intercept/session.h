/* An intercepted connection. session.c moves its bytes, and http1.c or http2.c turns them into exchanges. The
 * client and the server speak the same version. */
#pragma once

#include "netns/proxy/intercept/exchange.h"
#include "netns/proxy/relay/connection.h"

struct peer {
    struct side *side;
    struct tls_conn *tls; /* or NULL */
    struct buf input, output;
    bool has_ended;     /* it sends no more */
    bool has_failed;    /* and that was not a clean end */
    bool is_unwritable; /* its output is dropped */
    bool is_shut_down;  /* it has been sent end of file */
};

struct session {
    struct connection *connection;
    struct route route;
    struct peer client, server;
    const struct protocol *protocol; /* NULL during the TLS handshakes */
    void *state;                     /* the protocol's */
    bool client_is_done;             /* nothing more will be sent to the server */
    bool is_closing;                 /* nor to the client */
    bool has_failed;
};

struct protocol {
    /* False if memory has run out. `release` follows in any case. */
    bool (*begin)(struct session *session);
    /* Takes from the inputs, and adds to the outputs. Returns whether it did. */
    bool (*step)(struct session *session);
    void (*release)(struct session *session);
};

extern const struct protocol http1_protocol, http2_protocol;
extern const struct intercept_ops session_ops;

/* Records it, and has both sockets reset. Returns true, as a step that did something. */
bool session_fail(struct session *session, enum verdict verdict, const char *problem);
