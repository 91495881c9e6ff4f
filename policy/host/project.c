#include "policy/host/project.h"

#include "base/path.h"

#include <unistd.h>

static bool is_ceiling(const struct host_env *host_env, const char *directory) {
    const char *ceilings = host_env_getenv(host_env, "GIT_CEILING_DIRECTORIES");
    const strings paths = text_split(ceilings ? ceilings : "", ':');
    EACH (path, &paths)
        if (**path == '/' && text_equal(resolve_path(*path).path, directory)) return true;
    return host_env_holds_a_home(host_env, directory);
}

/* As git does, it stops at another file system, and at a repository that is somebody else's. */
const char *project_find(const struct host_env *host_env) {
    const char *workdir = host_env->workdir.path;
    struct stat start, directory, dot_git;
    if (stat(workdir, &start) < 0) return workdir;
    for (const char *path = workdir; path[1] && (path == workdir || !is_ceiling(host_env, path));
         path = path_parent(path)) {
        if (stat(path, &directory) < 0 || directory.st_dev != start.st_dev) break;
        if (stat(path_join(path, ".git"), &dot_git) < 0) continue;
        if (S_ISDIR(dot_git.st_mode) && access(path_join(path, ".git/HEAD"), F_OK) < 0) continue;
        return dot_git.st_uid == start.st_uid && directory.st_uid == start.st_uid ? path : workdir;
    }
    return workdir;
}
