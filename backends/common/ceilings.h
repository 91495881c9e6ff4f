/* Which mechanism holds each resource ceiling on this host. */
#pragma once

#include "backends/common/watchdog.h"

/* The ceiling that each cgroup controller enforces. */
extern const enum control controller_controls[CONTROLLER_COUNT];

/* Sets the controllers that a spec can use. Returns false if none of its ceilings has a use for a cgroup. */
bool ceilings_want_cgroup(const struct spec *spec, unsigned *controllers);
/* Offers what rlimits, the watchdog and `capabilities->cgroup` can hold. `spec` may be NULL. */
void ceilings_offer(const struct spec *spec, struct capabilities *capabilities);
/* Refuses the values that no program could start under. Those are mistakes, which no waiver should hide. */
MUST_USE bool ceilings_check(const struct spec *spec, struct error *err);

/* A plan's ceilings, grouped by the mechanism that enforces them. 0 means no limit. */
struct ceilings {
    const struct cgroup_root *root; /* NULL if the run needs no cgroup */
    struct group_limits group;
    struct time_limits time;
    /* These are left to the backend. */
    uint64_t open_files, file_bytes, cpu_seconds_each, processes, tmp_bytes;
};

/* `root` may be NULL. */
struct ceilings ceilings_of(const struct plan *plan, const struct cgroup_root *root);
