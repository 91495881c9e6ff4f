/* The git repository at the working directory, and the user's git settings. */
#pragma once

#include "policy/host/git_control.h"

struct git_repository {
    const char *git_dir; /* NULL outside a repository */
    strings directories; /* git's directories outside the working directory */
    struct git_control control;
    const char *problem; /* why `control` is incomplete, with the cure; or NULL */

    const char *config; /* the user's identity as a gitconfig, or NULL */
    const char *ignore; /* the user's global ignore patterns, or NULL */
    const char *ignore_path;
    const char *ignore_problem; /* why `ignore` is incomplete, with the cure; or NULL */
};

struct git_repository git_inspect(const struct host_env *host_env);
