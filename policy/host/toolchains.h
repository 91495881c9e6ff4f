/* What the programs on PATH need in order to run, beyond the system's own directories. */
#pragma once

#include "policy/document.h"
#include "policy/host/host_env.h"

/* Directories within `writable`, a normalised list, are passed over: a run could have planted anything there.
 */
strings toolchains_find(const struct host_env *host_env, const rules *writable);
/* The same for one program, wherever it is. */
strings toolchains_of(const char *program, const struct host_env *host_env, const rules *writable);
/* Whether a real path lies in the directories that every baseline provides. */
bool path_is_system(const char *path);

extern const char *const system_directories[];
