/* What a CI runner would run after this step, though no later step names it. */
#pragma once

#include "policy/host/host_env.h"

/* Absolute paths, which need not exist. `*problem` is set, with the cure, if they are incomplete. */
strings ci_control_paths(const struct host_env *host_env, const char **problem);
