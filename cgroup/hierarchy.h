/* Where cgroup v2 is mounted, and where a process is in it. cgroup v1 is never looked at. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct hierarchy {
    const char *mount_point;
    const char *root; /* the group that shows there, as /proc/PID/cgroup names it */
};

/* Finds a cgroup2 mount in which our own group is visible. */
MUST_USE bool hierarchy_find(struct hierarchy *out, struct error *err);
/* The directory of a process's group, or NULL if the mount does not show it. A `pid` of 0 is ourselves. */
const char *hierarchy_group_of(const struct hierarchy *hierarchy, pid_t pid);
bool hierarchy_holds(const char *directory);
