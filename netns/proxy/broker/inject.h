/* Puts a secret in the place of its placeholder. Pure. */
#pragma once

#include "netns/proxy/http/http.h"
#include "policy/net/network_spec.h"

/* For a request to `to`, over verified TLS. `swapped` hears of each binding that is used. */
struct swap {
    const struct network_spec *network;
    const struct endpoint *to;
    void (*swapped)(const struct swap *swap, const struct binding *binding);
    void *owner;
};

/* Its argument is a `struct swap`. */
http_value_writer swap_value;
