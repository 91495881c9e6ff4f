/* The group of one run. */
#pragma once

#include "cgroup/root.h"
#include "cgroup/systemd.h"

struct group {
    int subtree, fd;
    const char *name;
    struct process scope_helper; /* if the subtree is a scope that systemd made for this run */
};

#define GROUP_NONE ((struct group){.subtree = -1, .fd = -1})

/* A counter that this kernel does not keep is GROUP_UNMEASURED. */
struct group_usage {
    uint64_t cpu_microseconds, peak_memory_bytes, peak_pids;
    uint64_t memory_exhaustions, memory_kills, refused_forks, throttlings;
};

#define GROUP_UNMEASURED UINT64_MAX

/* `parent` is the process that will create the group's first process. Call group_remove afterwards, even if
 * this fails. */
MUST_USE bool group_create(const struct cgroup_root *root, const struct group_limits *limits, pid_t parent,
                           struct group *out, struct error *err);
/* Allocates nothing. */
struct group_usage group_usage(const struct group *group);
void group_kill(const struct group *group);
void group_remove(struct group *group);
