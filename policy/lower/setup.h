/* Puts what was found of the user's set-up into the spec, as far as the policy lets it. */
#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

/* After the files, and before the environment. */
void lower_setup_files(const struct policy *policy, struct spec *spec, struct diagnostics *found);
/* After the environment. A variable that the policy sets or passes stays as it is. */
void lower_setup_variables(const struct policy *policy, struct spec *spec);
