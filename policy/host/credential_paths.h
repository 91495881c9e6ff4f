#pragma once

#include "policy/document.h"
#include "policy/host/host_env.h"

/* Where credentials are commonly kept, or where the environment has moved them; resolved and normalised. Each
 * stays hidden under a broader grant until a policy names it. */
rules credential_paths_find(const struct host_env *host_env);
/* Whether it lies in one of the usual stores of /etc or of `home`. It goes by the name alone. */
bool credential_paths_include(const char *home, const char *path);
