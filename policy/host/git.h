/* The git repository at the working directory: what a commit needs, and what must not be tampered with. */
#pragma once

#include "policy/host/host_env.h"

struct git_repository {
    strings directories; /* git's directories outside the working directory */
    strings pointers;    /* files that say where git's directories are */
    strings control;     /* hooks and configuration, which git on the host would act on */
    const char *config;  /* the user's identity as a gitconfig, or NULL */
    const char *ignore;  /* the user's global ignore patterns, or NULL */
    const char *ignore_path;
    const char *ignore_problem; /* why `ignore` is incomplete, with the cure; or NULL */
    const char *problem;        /* why `control` is incomplete, with the cure; or NULL */
};

struct git_repository git_inspect(const struct host_env *host_env);
