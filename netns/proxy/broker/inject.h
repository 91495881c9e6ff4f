/* Puts a secret in the place of its placeholder. */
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

/* Appends the value of a field to `out`, changed or not. It allocates from the current arena. */
MUST_USE bool inject_value(const struct injection *injection, struct bytes name, struct bytes value,
                           struct buf *out);
