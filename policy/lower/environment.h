#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

/* Fills in the spec's environment, and the names that were removed and delegated. */
void environment_lower(const struct policy *policy, const struct host_env *host_env, struct spec *spec,
                       struct diagnostics *found);
/* Replaces ${HOME} and ${CACHE} in the values of `spec->expanded`, once a backend has settled where they are.
 */
void environment_expand(const struct spec *spec, strings *environment);
/* Whether it can be dropped even though environment.allow names it. */
bool environment_is_withheld(const char *name);
/* Sets NAME=VALUE in a list, in place of any earlier value. */
void environment_set(strings *environment, const char *name, const char *value);
/* The value of NAME in a list, or NULL. */
const char *environment_get(const strings *environment, const char *name);
