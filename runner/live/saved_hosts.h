/* The hosts that aasm allow --save keeps for a project: a line for each, in STATE/saved-hosts/KEY. */
#pragma once

#include "policy/compose/compose.h"

/* Adds the project's to the effective policy. One that the policy forbids is left out, with a warning. */
void saved_hosts_apply(const struct host_env *host_env, struct policy *policy, struct diagnostics *found);
MUST_USE bool saved_hosts_add(const char *state, const char *project, const struct host_pattern *host,
                              struct error *err);
/* Removes those that `host` covers, and adds them to `removed`. Those that it only overlaps are added to
 * `left`. */
MUST_USE bool saved_hosts_remove(const char *state, const char *project, const struct host_pattern *host,
                                 strings *removed, strings *left, struct error *err);
