/* The stage: what a program changes in place of the project. It is the first of these that can be had: an
 * overlay at the project's path, a copy that is mounted there, or a copy at another path. STATE/stages has:
 *
 *   KEY-ID/       a stage, on which its run holds a lock. KEY is that of the project's history
 *     files/      the upper layer, or the copy
 *     work/       overlayfs's own
 *     elsewhere   a symlink to the directory that has the copy at another path
 *     held/       the run's store of held versions
 */
#pragma once

#include "policy/spec.h"

struct stage {
    const char *directory;
    int lock;
    int mounts; /* the namespace in which it is at the project's path; or -1 */
    int top;    /* once it is shown */
};

MUST_USE bool stage_create(const struct spec *spec, struct stage *out, struct error *err);
/* Makes its files, and fits the spec to where they are. The caller may have joined new namespaces afterwards,
 * whatever the result. */
MUST_USE bool stage_show(struct stage *stage, struct spec *spec, struct error *err);
/* Where the program sees the project. */
const char *stage_path(const struct stage *stage, const char *project);
/* False if the host has moved or removed that. */
bool stage_is_in_place(const struct stage *stage, const char *project);
/* Shows the project itself again. */
MUST_USE bool stage_hide(struct stage *stage);
/* Takes its files out of it, for the user to copy from. Returns their path, or NULL. */
const char *stage_set_aside(const struct stage *stage, const char *project);
/* Also removes its run's entry of the history, unless that is complete. */
void stage_remove_with_log(const char *directory);
/* Removes what is left of each run that was killed together with its aasm-commit. With no stage ever made, it
 * is one system call. */
void stages_remove_abandoned(const char *state);
