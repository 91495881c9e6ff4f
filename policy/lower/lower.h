#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

/* The host directories for the project's cache, the tool's state and the project's held versions. Each may be
 * NULL. */
struct state_dirs {
    const char *cache, *tool_state, *held;
    const char *state, *project; /* the state directory itself, and the project that those are for */
};

/* Lowers a policy to requirements over the ten domains. Pure. False if `found` gained errors. */
MUST_USE bool policy_lower(const struct policy *policy, const struct host_env *host_env,
                           const struct invocation *invocation, struct state_dirs state_dirs,
                           struct spec *out, struct diagnostics *found);
