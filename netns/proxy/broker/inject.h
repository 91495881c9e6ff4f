/* Puts a secret in the place of its placeholder. Pure. */
#pragma once

#include "netns/proxy/http/forward.h"
#include "policy/net/network_spec.h"

/* For a request to `to` over verified TLS. `injected` is called for each binding that is used. */
struct injection {
    const struct network_spec *network;
    const struct endpoint *to;
    void (*injected)(const struct injection *injection, const struct binding *binding);
    void *owner;
};

/* Its argument is a `struct injection`. */
http_value_writer inject_value;
