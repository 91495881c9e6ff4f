/* The program's own versions of protected paths, which the supervisor mounts over the host's. These return 0
 * or an errno, and `*why` then says more, or is NULL. */
#pragma once

#include "backends/linux/file_mediator/judge.h"

/* The path at which the view that holds `path` is mounted, or NULL. */
const char *views_top_of(const char *path);
enum views_beneath { VIEWS_NONE, VIEWS_OF_NEW_PATHS, VIEWS_OF_HOST_PATHS };
enum views_beneath views_beneath(const char *directory);

/* Makes the view if there is none, and points `target` at the same path in it. If that is the view's top, it
 * has `view` set and no directory. */
int views_enter(const struct judgement *judgement, struct target *target, const char **why);
/* For the top of a view: puts an empty file, an empty directory or a symlink there, or nothing if `mode` is
 * 0. */
int views_replace(struct target *target, mode_t mode, const char *link, const char **why);
/* Shows the host's path again, if a view is mounted there. */
int views_drop(const char *path);
/* Takes over the views that were mounted at launch. */
void views_begin(void);
