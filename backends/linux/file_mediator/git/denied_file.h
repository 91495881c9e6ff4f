/* Lets `git add -A` and `git stash` work beside a denied file, without showing anything of it. */
#pragma once

#include "backends/linux/file_mediator/judge.h"

/* If git is opening a directory's .gitignore, answers with a copy that also lists the denied names there.
 * Returns 0 if there is no need, and otherwise as a handler. */
int git_serve_ignore_file(const struct call *call);
/* As a handler, for any open of a denied path. Git reads a tracked file again if it is as new as the index,
 * and then gets the index's own blob. */
int git_open_denied(const struct call *call, const struct judgement *denial);
