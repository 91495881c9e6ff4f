/* What the programs on PATH need in order to run, beyond the system's own directories. */
#pragma once

#include "policy/document.h"
#include "policy/host/host_env.h"

/* Skips directories within `writable`, a normalised list, since a run could have planted anything there. Adds
 * a note to `skipped` for each directory that is too large to search. */
strings toolchains_find(const struct host_env *host_env, const rules *writable, strings *skipped);
/* The same for one program, wherever it is. */
strings toolchains_of(const char *program, const struct host_env *host_env, const rules *writable,
                      strings *skipped);
/* Whether a real path lies in the directories that every baseline provides. */
bool path_is_system(const char *path);

extern const char *const system_directories[];
