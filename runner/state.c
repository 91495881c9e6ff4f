#include "runner/state.h"

#include "base/fd.h"
#include "base/format/digest.h"
#include "base/path.h"

#include <fcntl.h>

bool state_prepare(const struct host_env *host_env) {
    struct stat status;
    if (!host_env->state) return false;
    if (stat(host_env->state, &status) < 0) {
        /* A home that does not exist is not ours to create. */
        bool home_is_missing = host_env->home && path_within(host_env->state, host_env->home) &&
                               access(host_env->home, F_OK) < 0;
        if (home_is_missing || !directories_make(host_env->state, 0700)) return false;
        if (stat(host_env->state, &status) < 0) return false;
    }
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & S_ISVTX) return false;
    return (status.st_mode & ALLPERMS) == 0700 || chmod(host_env->state, 0700) == 0;
}

const char *state_project_of(const struct host_env *host_env, const char *directory) {
    struct stat status, start;
    for (const char *path = directory; path[1]; path = path_parent(path)) {
        if (lstat(path_join(path, ".git"), &status) < 0) continue;
        if (path == directory || host_env_holds_a_home(host_env, path)) break;
        return stat(directory, &start) < 0 || start.st_uid == status.st_uid ? path : directory;
    }
    return directory;
}

const char *state_project(const struct host_env *host_env) {
    return state_project_of(host_env, host_env->workdir.path);
}

static const char *cache_of(const char *state, const struct account *account, const char *directory) {
    return text_format("%s/cache/%.32s", state, digest_hex(text_format("%u:%s", account->uid, directory)));
}

/* A subdirectory that has a cache of its own keeps it. */
static const char *find_cache(const char *state, const struct host_env *host_env,
                              const struct account *account) {
    const char *own = cache_of(state, account, host_env->workdir.path), *project = host_env_project(host_env);
    return text_equal(project, host_env->workdir.path) || access(own, F_OK) == 0
               ? own
               : cache_of(state, account, project);
}

static const char *state_of_account(const char *state, const struct account *account) {
    return account->switched ? text_format("%s/as-%u", state, account->uid) : state;
}

const char *state_shared_tool_path(const struct host_env *host_env, const struct account *account,
                                   const struct tool *tool) {
    return text_format("%s/tools/%s", state_of_account(resolve_path(host_env->state).path, account),
                       tool->name);
}

struct state_dirs state_paths(const struct host_env *host_env, const struct account *account,
                              const struct tool *tool) {
    if (!host_env->state) return (struct state_dirs){0};
    const char *state = resolve_path(host_env->state).path, *project = state_project(host_env),
               *key = digest_hex(project);
    return (struct state_dirs){
        find_cache(state, host_env, account),
        tool ? text_format("%s/tool-state/%s/%.32s", state_of_account(state, account), tool->name, key)
             : NULL,
        text_format("%s/held/%.32s", state, key), state, project};
}

bool state_create_cache(const char *path, const struct account *account, struct error *err) {
    if (!directories_make(path, 0700) || (account->switched && lchown(path, account->uid, account->gid) < 0))
        return error_set(err, errno, "create %s", path);
    return true;
}
