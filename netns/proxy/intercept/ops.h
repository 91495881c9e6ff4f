/* The proxy's interface to intercepted connections, in which it reads every request. Loading the libraries
 * for TLS and HTTP/2 would slow every start, so only aa-proxy-tls links them, and it is started only if a
 * host is bound or has rules. */
#pragma once

#include "policy/net/network_spec.h"

struct connection;

enum session_state {
    SESSION_WAITING,
    SESSION_BUSY, /* it could go on, but yields to other connections */
    SESSION_ENDED,
    SESSION_FAILED, /* both sockets are to be reset */
};

enum session_start { START_TLS, START_HTTP1, START_HTTP2 };

struct intercept_ops {
    /* Creates the run's CA, and returns its certificate as PEM. Called before the proxy confines itself. */
    bool (*prepare)(const struct network_spec *network, const char **certificate, struct error *err);
    /* Takes over both sockets, and the bytes that the connection holds. False if memory has run out. */
    bool (*begin)(struct connection *connection, enum session_start start);
    /* These record the event for a refusal or a failure. */
    enum session_state (*advance)(struct connection *connection);
    /* When the connection's timer has run out, before it is closed. */
    void (*expire)(struct connection *connection);
    /* Whether the sandbox has sent something that the server has yet to get. */
    bool (*has_undelivered)(const struct connection *connection);
    void (*release)(struct connection *connection);
    /* authority_keep, for a proxy whose CA outlasts it. Called before `prepare`. */
    bool (*keep_authority)(const char **key);
};
