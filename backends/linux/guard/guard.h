/* The supervisor's side of the guard, which holds protected and denied paths by name. plan.c decides what the
 * file mediator is told at launch, and service.c answers it during the run. */
#pragma once

#include "backends/backend.h"
#include "backends/changes/held.h"
#include "backends/linux/launch/plan.h"
#include "backends/linux/mediator/mediator.h"

struct guard {
    const struct spec *spec;
    struct guard_plan plan;
    strings grants;                   /* the writable ones that are guarded */
    VEC(const struct rule *) origins; /* of the plan's rules; NULL for one of aasm's own making */
    strings found;                    /* protected paths that repositories' config has named so far */
    const char *rundir_parent;        /* or NULL */
    const char *private_home;         /* for the user database; NULL if the program has the real one */
    struct held_run held;
    bool index_noted;
    int old_index; /* the project's, before the program changed it; or -1 */

    int channel;
    const struct mediator *mediator;
    const struct sandbox_request *request;
    struct loop_source requests, worker_exit;
    struct process worker; /* answers a request that takes long */
};

#define GUARD_NONE ((struct guard){.held.lock = -1, .old_index = -1, .channel = -1})

/* NULL if there is none that can be used. */
static inline const char *guard_state_directory(const struct guard *guard) {
    return guard->spec->files.held ? guard->spec->files.host_env->state : NULL;
}

/* Whether a deny rule needs every open to go to the file mediator. */
bool guard_traps_reads(const struct file_spec *files, bool has_mounts);
/* Withholds what only the file mediator can hold. `problem` says why there is none. */
void guard_narrow_unmediated(const struct file_spec *files, bool has_mounts, const char *problem,
                             struct capabilities *capabilities);

/* Fills in `plan` and `grants`. `rundir_parent` is NULL for a sandbox with mounts. */
void guard_plan(struct guard *guard, const struct spec *spec, const char *rundir_parent);
/* Adds the held versions of earlier runs to the plan. It ends the runs that were killed, and so may change
 * the host. */
void guard_plan_views(struct guard *guard);
/* Once the launch plan has all its Landlock rules: marks those that are left to the mediator. */
void guard_complete_plan(const struct guard *guard, struct launch_plan *plan);
/* Whether the policy, or a name in a git directory, protects a real path. */
bool guard_protects(const struct guard *guard, const char *path);

/* `channel` stays the caller's, and is -1 if there is no file mediator. */
void guard_serve(struct guard *guard, int channel, const struct mediator *mediator,
                 const struct sandbox_request *request);
/* Leaves the loop, after recording the refusals that are still on their way. */
void guard_leave_loop(struct guard *guard);
