/* The network part of a spec: what the sandbox may connect to, and through which proxy. */
#pragma once

#include "policy/document.h"
#include "policy/net/upstream_proxy.h"

enum network_mode {
    NETWORK_CLOSED,
    NETWORK_PROXIED,
    NETWORK_SHARED,    /* the host's own, unconfined */
    NETWORK_DELEGATED, /* only a standalone proxy, which has its own rules */
};

/* In the order of their settings. */
enum ceiling { CEILING_CONCURRENT, CEILING_TOTAL, CEILING_BYTES, CEILING_RATE, CEILING_COUNT };

struct pin {
    const char *name;
    struct address address;
};

struct published {
    uint16_t outside, inside;
};

/* In requests to `host`, the proxy replaces the placeholder with the secret. */
struct binding {
    const char *name, *placeholder, *secret;
    const char *header; /* one that may carry it, beside the usual ones; or "" */
    struct host_pattern host;
};

struct network_spec {
    enum network_mode mode;
    host_patterns allowed, denied;
    VEC(struct pin) pins;
    VEC(uint32_t) host_ports;
    VEC(struct published) published;
    uint64_t ceilings[CEILING_COUNT]; /* 0 is none */
    struct upstream_proxies upstream_proxies;
    VEC(struct binding) bindings;
    strings roots; /* PEM blocks, against which a bound host is verified */
};

/* The grants, less those that a denied capability removes. Leaves `mode` and `upstream_proxies` unset. */
struct network_spec network_of(const struct document *effective);
bool network_grants_anything(const struct network_spec *network);
bool network_has_host_port(const struct network_spec *network, uint16_t port);
bool network_binds(const struct binding *binding, const struct endpoint *to);
bool network_is_bound(const struct network_spec *network, const struct endpoint *to);
/* Whether the allowlist holds `*`, on every port. */
bool network_allows_everything(const struct network_spec *network);
/* Whether the allowlist names an IPv6 address or range, to which the sandbox then needs a route. */
bool network_names_ipv6(const struct network_spec *network);
