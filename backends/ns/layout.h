/* Decides the mounts and the Landlock rules. Each holds the file policy alone, wherever it can express it. */
#pragma once

#include "backends/launch/plan.h"
#include "backends/ns/inventory.h"
#include "backends/watch.h"

/* Pure. Fills in the plan's mounts and rules, and TMPDIR where /tmp will not do. */
void layout_plan(const struct spec *spec, const items *inventory, struct launch_plan *plan, watches *watched);
