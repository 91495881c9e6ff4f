/* The git repository at the top of the project, and the user's git settings. */
#pragma once

#include "policy/host/git_control.h"

struct git_repository {
    const char *git_dir; /* NULL outside a repository */
    strings directories; /* git's directories outside the working directory */
    struct git_control control;
    const char *problem; /* why `control` is incomplete, with the cure; or NULL */

    strings configs_with_secrets, included_configs; /* of repositories, and not the user's */

    strings alternates; /* the object directories that it borrows from */

    git_entries user_settings; /* the system's and the user's, as they apply here */
    const char *identity;      /* the part of them that `git_identity` copies, as a gitconfig; or NULL */
    const char *ignore;        /* the user's global ignore patterns, or NULL */
    const char *ignore_path;
    const char *ignore_problem; /* why `ignore` is incomplete, with the cure; or NULL */
};

struct git_repository git_inspect(const struct host_env *host_env);
