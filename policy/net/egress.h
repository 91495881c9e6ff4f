/* Decides whether a name or a destination is allowed. These functions are pure, and do not allocate. */
#pragma once

#include "policy/net/network_spec.h"

/* The zero value is a refusal. The first three tokens are Agent Assembly's. */
#define VERDICTS(X)                                                                                          \
    X(VERDICT_UNLISTED, "egress_allowlist")                                                                  \
    X(VERDICT_DENYLIST, "egress_denylist")                                                                   \
    X(VERDICT_GUARDED, "ssrf_blocked_address")                                                               \
    X(VERDICT_REVOKED, "revoked")                                                                            \
    X(VERDICT_EXPIRED, "expired")                                                                            \
    X(VERDICT_TLS_NAME, "tls_name_mismatch")                                                                 \
    X(VERDICT_HTTP_HOST, "http_host_mismatch")                                                               \
    X(VERDICT_HTTP_RULE, "http_rule")                                                                        \
    X(VERDICT_FETCH_RULE, "git_fetch_rule")                                                                  \
    X(VERDICT_PUSH_RULE, "git_push_rule")                                                                    \
    X(VERDICT_FOREIGN, "foreign_credential")                                                                 \
    X(VERDICT_OTHER_ACCOUNT, "other_account")                                                                \
    X(VERDICT_OTHER_USER, "other_user")                                                                      \
    X(VERDICT_UNTRUSTED, "untrusted_certificate")                                                            \
    X(VERDICT_MALFORMED, "malformed_input")                                                                  \
    X(VERDICT_CONCURRENT, "max_concurrent_connections")                                                      \
    X(VERDICT_TOTAL, "max_connections_total")                                                                \
    X(VERDICT_BYTES, "max_egress_bytes")                                                                     \
    X(VERDICT_RATE, "max_connections_per_second")                                                            \
    X(VERDICT_CAPACITY, "proxy_capacity")                                                                    \
    X(VERDICT_FAILED, "unreachable") X(VERDICT_CUT_OFF, "undelivered") X(VERDICT_ALLOWED, "allowed")
enum verdict { VERDICTS(AS_ENUM) VERDICT_COUNT };
extern const char *const verdict_tokens[];

static inline bool verdict_refuses(enum verdict verdict) { return verdict < VERDICT_FAILED; }

/* Whether the name may be dialled on some port. The endpoint's own port plays no part. */
enum verdict egress_rule_on_name(const struct network_spec *network, const struct endpoint *name);
/* Before anything is resolved. */
enum verdict egress_rule_on_destination(const struct network_spec *network, const struct endpoint *to);
/* The address guard: whether an allowed destination may be dialled at `address`. `own` says that the
 * address belongs to this host. */
enum verdict egress_rule_on_address(const struct network_spec *network, const struct endpoint *to,
                                    const struct address *address, bool own);
/* Whether a client that dialled `to` may ask there for `asked`, by TLS server name or by Host. */
enum verdict egress_rule_on_claim(const struct network_spec *network, const struct endpoint *to,
                                  const struct endpoint *asked, enum verdict mismatch);
/* NULL if the name is not pinned. */
const struct address *egress_pin(const struct network_spec *network, const char *name);
bool egress_is_host_port(const struct network_spec *network, const struct endpoint *to);
