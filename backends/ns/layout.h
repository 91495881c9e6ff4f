/* Decides the mounts and the Landlock rules. Each enforces all of the file policy that it can express. */
#pragma once

#include "backends/linux/launch/plan.h"
#include "backends/ns/mount_list.h"

/* Pure. Fills in the plan's mounts and rules, and TMPDIR if /tmp is not writable. If `mediated`, what is
 * restricted inside a writable grant is left to the file mediator. */
void layout_plan(const struct spec *spec, const mount_list *mount_requests, bool mediated,
                 struct launch_plan *plan);
