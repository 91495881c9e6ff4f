/* The facts about the host that a policy's variables and relative paths refer to. */
#pragma once

#include "base/os/resolved_path.h"

struct host_env {
    const char *home; /* as the user spells it; NULL if there is none */
    const char *real_home;
    const char *cwd; /* of the command, for relative paths in flags */
    struct resolved_path workdir;
    bool workdir_named; /* by --workdir, so its symlinks were followed by us and not by the shell */
    const char *
        project; /* the top of the work tree, if that lies above the working directory and is to be granted */
    const char *state;   /* NULL if there is no home to hold it */
    strings programs;    /* aasm's own executables */
    strings masked;      /* a signing key; in a container, mounts of the host's state and secrets */
    strings other_homes; /* homes whose credential paths are denied too */
    char *const *environment;
};

/* What ${PROJECT} stands for. */
static inline const char *host_env_project(const struct host_env *host_env) {
    return host_env->project ? host_env->project : host_env->workdir.path;
}
/* The value of a variable, or NULL if it is unset or empty. */
const char *host_env_getenv(const struct host_env *host_env, const char *name);
/* Whether a real path is `/`, somebody's whole home, or a directory above one. */
bool host_env_holds_a_home(const struct host_env *host_env, const char *path);
/* Expands `~/`, and takes any other relative path from `base`. NULL if it needs a home and there is none. */
const char *host_env_path(const struct host_env *host_env, const char *base, const char *path);
