/* The steps that every change in a guarded directory goes through. */
#pragma once

#include "backends/linux/file_mediator/judge.h"

/* The judgement on a change of `target`, with its path and a missing type filled in from there. It reads the
 * repositories above it first. Outside the guarded directories it is plain. */
struct judgement admit_judge(const struct target *target, struct change change);
/* Returns 0 if the call may go on with `target`, which for a protected path then lies in a view; and
 * otherwise an errno. `futile` is 0, or the errno that the call would fail with anyway. */
int admit_target(const struct call *call, const struct judgement *judgement, struct target *target,
                 int futile);
/* As views_replace, recording a failure as a refusal. */
int admit_replace_view(const struct call *call, const struct judgement *judgement, struct target *target,
                       mode_t mode, const char *link);
/* Refuses a path that leads through a denied symlink. Returns 0 or an errno. */
int admit_links(const struct call *call, const struct target *target);
bool admit_can_hold(const struct call *call);
/* Records the refusal, and returns its errno. `why` may be NULL, and replaces the judgement's. */
int admit_refuse(const struct call *call, const char *path, const struct judgement *judgement,
                 const char *why);
