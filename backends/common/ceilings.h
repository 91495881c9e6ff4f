/* Which mechanism holds each resource ceiling on this host, and what the kernel says of them afterwards. */
#pragma once

#include "backends/common/watchdog.h"
#include "backends/evidence.h"
#include "backends/linux/launch/plan.h"

#include <sys/resource.h>

/* The ceiling that each holds. */
extern const enum control controller_controls[CONTROLLER_COUNT];

/* The controllers that a spec would like. Returns false if none of its ceilings has a use for a cgroup. */
bool ceilings_want_cgroup(const struct spec *spec, unsigned *controllers);
/* `spec` may be NULL, and `capabilities->cgroup` is set if a cgroup is wanted. */
void ceilings_offer(const struct spec *spec, bool no_namespaces, struct capabilities *capabilities);
/* Refuses the values that no program could start under. Those are mistakes, which no waiver should hide. */
MUST_USE bool ceilings_check(const struct spec *spec, struct error *err);

/* `root` may be NULL. */
bool ceilings_use_cgroup(const struct plan *plan, const struct cgroup_root *root);

/* What a plan comes to. */
struct ceilings {
    const struct cgroup_root *root; /* NULL if the tree needs no group */
    struct group_limits group;
    struct time_limits time;
};

struct ceilings ceilings_apply(const struct plan *plan, const struct capabilities *capabilities,
                               bool no_namespaces, struct launch_plan *launch);

/* What was left when the tree had ended. */
struct exit_info {
    int status; /* the program's, as from waitpid */
    enum limit_hit limit_hit;
    struct group_usage usage;
    struct rusage reaped;
};

void ceilings_evidence(const struct ceilings *ceilings, const struct launch_plan *launch,
                       const struct exit_info *after, struct evidence *out);
