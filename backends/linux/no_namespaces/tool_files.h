/* Where a tool form finds its state, in a sandbox with no mounts. */
#pragma once

#include "backends/linux/guard/guard.h"

/* Has the file mediator keep the user's files there read-only. It comes after the guard's other rules. */
void tool_files_guard(struct guard *guard);
/* Adds its Landlock rules, and the variable that leads there. `state` is a real path. */
void tool_files_plan(const struct spec *spec, const char *state, struct launch_plan *plan);
