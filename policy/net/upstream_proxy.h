/* The operator's own proxy, as their environment names it. */
#pragma once

#include "base/error.h"
#include "policy/host/host_env.h"
#include "policy/net/endpoint.h"

struct chain {
    struct endpoint proxy;     /* its port is 0 if there is none */
    const char *authorization; /* the value of Proxy-Authorization, or "" */
};

struct chains {
    struct chain secure, plain; /* for any port, and for plain HTTP */
    host_patterns exempt;
};

/* No error quotes a variable's value, which may hold a password. */
MUST_USE bool chains_read(const struct site *site, struct chains *out, struct error *err);
/* NULL if `to` is dialled directly. */
const struct chain *chains_choose(const struct chains *chains, const struct endpoint *to, bool plain_http);
/* Whether a variable tells programs which proxy to use. */
bool chains_is_variable(const char *name);
