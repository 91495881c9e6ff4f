/* The network part of a spec: what the sandbox may connect to, and through which proxy. */
#pragma once

#include "policy/document.h"
#include "policy/net/login_spec.h"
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

/* In requests to `host`, the proxy replaces the placeholder with the secret. One whose name is "" has
 * neither, and marks a host of the login. */
struct binding {
    const char *name, *placeholder, *secret;
    const char *header; /* one that may carry it, beside the usual ones; or "" */
    struct host_pattern host;
    uint32_t admits_others; /* `exclusive: false` */
};

enum request_rule_kind { RULE_HTTP, RULE_GIT };

/* A host that has rules takes only the requests that they allow. Rules add up within a tier, and each tier
 * that has any on the host has to allow a request. */
struct request_rule {
    uint32_t kind, tier;
    uint32_t takes_flags;     /* the command line's rules join its tier */
    struct host_pattern host; /* with no port, it governs every port but ssh's */
    const char *path;         /* a pattern, of paths or of repositories */
    strings methods;          /* none is every one */
    strings branches;   /* patterns of those that may be pushed, or of whole refs if they start with refs/ */
    const char *origin; /* for a message, as in "the profile npm" */
};

enum { SSH_PORT = 22 };

struct network_spec {
    enum network_mode mode;
    host_patterns allowed, denied;
    uint32_t asks; /* a connection that only the allowlist refuses waits for the user */
    /* On clock_boot_milliseconds; or 0. From then until it is given other rules, the proxy allows nothing. */
    int64_t valid_until;
    VEC(struct pin) pins;
    VEC(uint32_t) host_ports;
    VEC(struct published) published;
    uint64_t ceilings[CEILING_COUNT]; /* 0 is none */
    struct upstream_proxies upstream_proxies;
    VEC(struct binding) bindings;
    VEC(struct request_rule) rules;
    strings roots; /* PEM blocks, against which an intercepted host is verified */
    struct login_spec login;
    uint32_t resets_unreachable; /* as in the backend's capabilities */
};

/* The grants, less those that a denied capability removes. Leaves `mode` and `upstream_proxies` unset. */
struct network_spec network_of(const struct document *effective);
bool network_grants_anything(const struct network_spec *network);
bool network_has_host_port(const struct network_spec *network, uint16_t port);
bool network_publishes(const struct network_spec *network, struct published port);
/* Whether it has one of that name, for that host. */
bool network_has_binding(const struct network_spec *network, const struct binding *binding);
bool network_binds(const struct binding *binding, const struct endpoint *to);
bool network_is_bound(const struct network_spec *network, const struct endpoint *to);
/* Whether the login is bound to it; and whether the secret of a variable is. */
bool network_has_login(const struct network_spec *network, const struct endpoint *to);
bool network_has_key(const struct network_spec *network, const struct endpoint *to);
/* Whether it is bound, and takes no other credential. */
bool network_is_exclusive(const struct network_spec *network, const struct endpoint *to);
bool network_rule_governs(const struct request_rule *rule, const struct endpoint *to);
bool network_has_rules(const struct network_spec *network, const struct endpoint *to);
/* Whether the proxy reads its requests, ending TLS to do so; and whether nothing else may reach it there. */
bool network_intercepts(const struct network_spec *network, const struct endpoint *to);
bool network_must_intercept(const struct network_spec *network, const struct endpoint *to);
bool network_intercepts_any(const struct network_spec *network);
host_patterns network_intercepted_hosts(const struct network_spec *network);
/* Whether the allowlist holds `*`, on every port. */
bool network_allows_everything(const struct network_spec *network);
/* Whether the allowlist names an IPv6 address or range, to which the sandbox then needs a route. */
bool network_names_ipv6(const struct network_spec *network);
