/* The state directory, which the sandbox never sees, and the caches, tools' states and held versions kept in
 * it. */
#pragma once

#include "base/error.h"
#include "policy/host/host_env.h"
#include "policy/lower/lower.h"

/* Creates it with mode 0700. False if it is not ours to use; a run then goes on without a cache. */
bool state_prepare(const struct host_env *host_env);
/* The nearest directory at or above this one that has a .git, unless that holds a whole home or is another
 * user's; or else this one. */
const char *state_project_of(const struct host_env *host_env, const char *directory);
/* The same for the working directory. */
const char *state_project(const struct host_env *host_env);
/* Where 0.1.0 kept one state for all projects. */
const char *state_shared_tool_path(const struct host_env *host_env, const struct account *account,
                                   const struct tool *tool);
/* Real paths, for this working directory, account and tool; `tool` may be NULL. Creates nothing. */
struct state_dirs state_paths(const struct host_env *host_env, const struct account *account,
                              const struct tool *tool);
MUST_USE bool state_create_cache(const char *path, const struct account *account, struct error *err);
