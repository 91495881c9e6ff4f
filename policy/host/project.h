#pragma once

#include "policy/host/host_env.h"

/* The top of the git work tree that holds the working directory, or else that directory. It is never a home,
 * nor above one. */
const char *project_find(const struct host_env *host_env);
