/* Rules on names and destinations. Pure, and nothing here allocates. */
#pragma once

#include "policy/net/network_spec.h"

/* Zeroed memory refuses. The first three tokens are Agent Assembly's. */
#define RULINGS(X)                                                                                           \
    X(RULING_UNLISTED, "egress_allowlist")                                                                   \
    X(RULING_DENYLIST, "egress_denylist")                                                                    \
    X(RULING_GUARDED, "ssrf_blocked_address")                                                                \
    X(RULING_TLS_NAME, "tls_name_mismatch")                                                                  \
    X(RULING_HTTP_HOST, "http_host_mismatch")                                                                \
    X(RULING_UNTRUSTED, "untrusted_certificate")                                                             \
    X(RULING_MALFORMED, "malformed_input")                                                                   \
    X(RULING_CONCURRENT, "max_concurrent_connections")                                                       \
    X(RULING_TOTAL, "max_connections_total")                                                                 \
    X(RULING_BYTES, "max_egress_bytes")                                                                      \
    X(RULING_RATE, "max_connections_per_second")                                                             \
    X(RULING_CAPACITY, "proxy_capacity")                                                                     \
    X(RULING_FAILED, "unreachable") X(RULING_CUT_OFF, "undelivered") X(RULING_ALLOWED, "allowed")
enum ruling { RULINGS(AS_ENUM) RULING_COUNT };
extern const char *const ruling_tokens[];

static inline bool ruling_refuses(enum ruling ruling) { return ruling < RULING_FAILED; }

/* Whether the name may be dialled on some port. The endpoint's own port plays no part. */
enum ruling egress_rule_on_name(const struct network_spec *network, const struct endpoint *name);
/* Before anything is resolved. */
enum ruling egress_rule_on_destination(const struct network_spec *network, const struct endpoint *to);
/* The address guard: whether an allowed destination may be dialled at `address`. `own` says that the
 * address belongs to this host. */
enum ruling egress_rule_on_address(const struct network_spec *network, const struct endpoint *to,
                                   const struct address *address, bool own);
/* Whether a client that dialled `to` may ask there for `asked`, by TLS server name or by Host. */
enum ruling egress_rule_on_claim(const struct network_spec *network, const struct endpoint *to,
                                 const struct endpoint *asked, enum ruling mismatch);
/* NULL if the name is not pinned. */
const struct address *egress_pin(const struct network_spec *network, const char *name);
bool egress_is_host_port(const struct network_spec *network, const struct endpoint *to);
