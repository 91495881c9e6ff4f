#pragma once

#include "policy/compose.h"
#include "policy/spec.h"

/* Lowers a policy to requirements over the ten domains. Pure. `cache` is where a cache would be kept, or
 * NULL. False if `found` gained errors. */
MUST_USE bool policy_lower(const struct policy *policy, const struct site *site,
                           const struct invocation *invocation, const char *cache, struct spec *out,
                           struct diagnostics *found);
