/* Hosts and published ports that are granted once the policy has been composed: saved ones, and those of a
 * run that is going on. Each is bound as the flag for it would be. */
#pragma once

#include "policy/compose/compose.h"

/* Adds it to `effective`, a copy of the policy's. `id` is LIST_HOSTS or LIST_PUBLISH. The error says what
 * forbids it. */
MUST_USE bool policy_grant_later(const struct policy *policy, enum list_id id, const char *text,
                                 struct origin origin, struct document *effective, struct error *err);
/* Takes these destinations out of `effective`. What an entry that stays would still allow, or what could be
 * asked for, is denied. */
void policy_revoke(const struct host_pattern *host, struct origin origin, struct document *effective);
