/* Makes a running sandbox show what the host now has at some mount points, with the limits of their grants.
 */
#pragma once

#include "backends/linux/launch/plan.h"
#include "base/os/mountinfo.h"
#include "policy/spec.h"

struct late_mounts {
    const struct spec *spec;
    const struct launch_plan *plan;
    strings points;   /* at which the host has mounted or unmounted something; sorted */
    mount_table gone; /* what it has unmounted */
    struct error *failure;
};

/* The operation that shows the host's directory above `point`; NULL if the sandbox has something else there.
 */
const struct mount_op *late_mounts_grant_of(const struct launch_plan *plan, const char *point);
bool late_mounts_lists(const mount_table *table, const struct mount_entry *entry);

/* For a process of its own, which is left in other namespaces. `program` is a pidfd. A point that fails stays
 * as it was, or empty, and the others are still done. */
MUST_USE bool late_mounts_apply(const struct late_mounts *changes, int program);
