/* What a tool form adds to the spec. */
#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

/* Last, once the files, the environment and the secrets are settled. */
void lower_tool_form(const struct policy *policy, const struct host_env *host_env, struct spec *spec,
                     struct diagnostics *found);
