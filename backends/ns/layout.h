/* Decides the mounts and the Landlock rules. Each holds the file policy alone, wherever it can express it. */
#pragma once

#include "backends/common/postcheck.h"
#include "backends/linux/launch/plan.h"
#include "backends/ns/mount_list.h"

/* Pure. Fills in the plan's mounts and rules, and TMPDIR where /tmp will not do. */
void layout_plan(const struct spec *spec, const mount_list *mount_requests, struct launch_plan *plan,
                 postchecks *checks);
