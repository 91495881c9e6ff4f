/* Hosts and published ports that are granted once the policy has been composed: saved ones, and those of a
 * run that is going on. Each is bound as the flag for it would be. */
#pragma once

#include "policy/compose/compose.h"

/* Adds it to `effective`, a copy of the policy's. `id` is LIST_HOSTS or LIST_PUBLISH. The error says what
 * forbids it. */
MUST_USE bool policy_grant_later(const struct policy *policy, enum list_id id, const char *text,
                                 struct origin origin, struct document *effective, struct error *err);
/* The two halves of a revocation. The first takes the entries that `host` covers off the allowlist. The
 * second denies it, if an entry that stays would still allow some of it, or if it could be asked for. */
void policy_drop_hosts(const struct host_pattern *host, struct document *effective);
void policy_deny_rest(const struct host_pattern *host, struct origin origin, struct document *effective);
