/* Decides on what a client asks for inside a connection to `to`, a destination that is already allowed.
 * Pure. */
#pragma once

#include "netns/proxy/http/request.h"
#include "policy/net/egress.h"

struct decision {
    enum verdict verdict;
    char detail[ENDPOINT_TEXT_SIZE]; /* for the event that records a refusal */
};

/* Every HTTP request that the proxy can read is decided here before it is sent on. `intercepted` says that
 * the proxy terminates the connection's TLS, and may put a secret into the request. */
struct decision decide_request(const struct network_spec *network, const struct endpoint *to,
                               bool intercepted, const struct http_request *request);
/* For the server name in a TLS ClientHello. */
struct decision decide_server_name(const struct network_spec *network, const struct endpoint *to,
                                   const struct endpoint *name);
