/* The operator's own proxy, as their environment names it. */
#pragma once

#include "base/error.h"
#include "policy/host/host_env.h"
#include "policy/net/endpoint.h"

struct upstream_proxy {
    struct endpoint proxy;     /* its port is 0 if there is none */
    const char *authorization; /* the value of Proxy-Authorization, or "" */
};

struct upstream_proxies {
    struct upstream_proxy secure, plain; /* for any port, and for plain HTTP */
    host_patterns exempt;
};

/* No error quotes a variable's value, which may hold a password. */
MUST_USE bool upstream_proxies_read(const struct host_env *host_env, struct upstream_proxies *out,
                                    struct error *err);
/* NULL if `to` is dialled directly. */
const struct upstream_proxy *upstream_proxies_choose(const struct upstream_proxies *upstream_proxies,
                                                     const struct endpoint *to, bool plain_http);
/* Whether a variable tells programs which proxy to use. */
bool upstream_proxies_is_variable(const char *name);
