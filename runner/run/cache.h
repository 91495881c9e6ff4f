/* The project's cache, which the sandbox sees as ~/.cache. */
#pragma once

#include "runner/run/state.h"

/* Creates it, with the tools' settings that belong there and the packages that the project's lock files name.
 */
void cache_prepare(struct run *run);
