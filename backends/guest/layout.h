/* The files of a sandbox that holds a guest. */
#pragma once

#include "backends/guest/runtime.h"

/* For a trial, which has no spec: the system directories and a few devices. */
void guest_layout_for_trial(struct launch_plan *plan);
/* Once the plan has the program's files: lists the guest's mounts, and adds the relay and the mount points.
 */
void guest_layout_complete(struct guest_launch *launch, const struct guest_runtime *runtime);
