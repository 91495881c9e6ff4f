/* Where a tool form finds its state, in a sandbox with no mounts. */
#pragma once

#include "backends/linux/launch/plan.h"
#include "policy/spec.h"

/* Adds its Landlock rules, and the variable that leads there. `state` is a real path. */
void tool_files_plan(const struct spec *spec, const char *state, struct launch_plan *plan);
