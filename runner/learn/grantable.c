#include "runner/learn/grantable.h"

#include "base/path.h"

struct grantable grantable_of(const struct file_spec *files) {
    struct grantable grantable = {files->host_env->real_home, .stores = {0}};
    const char *project = host_env_project(files->host_env);
    if (!host_env_holds_a_home(files->host_env, project)) PUSH(&grantable.projects, project);
    EACH (rule, &files->credential_paths) PUSH(&grantable.stores, rule->text);
    EACH (rule, &files->read_deny)
        if (rule->origin.author == BY_AASM) PUSH(&grantable.stores, rule->text);
    return grantable;
}

bool grantable_holds_a_home(const struct grantable *grantable, const char *path) {
    return host_env_holds_a_home(&(struct host_env){.real_home = grantable->home}, path);
}

/* Others keep their keys where we do. The result is the same place in our own home, or else `path`. */
static const char *in_own_home(const struct grantable *grantable, const char *path) {
    const char *home = path;
    while (!grantable_holds_a_home(grantable, home)) home = path_parent(home);
    if (!grantable->home || path_within(grantable->home, home)) return path;
    return text_format("%s%s", grantable->home, path + strlen(home));
}

const char *grantable_store(const struct grantable *grantable, const char *path) {
    const char *ours = in_own_home(grantable, path);
    EACH (store, &grantable->stores) {
        if (path_within(path, *store)) return *store;
        if (ours != path && path_within(ours, *store) && strlen(*store) > strlen(grantable->home))
            return text_slice(path, strlen(path) - (strlen(ours) - strlen(*store)));
    }
    return NULL;
}

bool grantable_is_above_project(const struct grantable *grantable, const char *path) {
    EACH (project, &grantable->projects)
        if (path_within(*project, path) && !text_equal(*project, path)) return true;
    return false;
}

bool path_is_scratch(const char *path) {
    static const char *const directories[] = {"/tmp", "/var/tmp", "/dev/shm", NULL};
    return words_find(directories, path) >= 0;
}

enum breadth grantable_breadth(const struct grantable *grantable, const char *path) {
    static const char *const shared[] = {"/dev", "/run", "/run/user", "/sys", "/var", NULL};
    if (grantable_holds_a_home(grantable, path) || path_is_scratch(path) || words_find(shared, path) >= 0 ||
        text_equal(path_parent(path), "/run/user") || grantable_store(grantable, path))
        return BREADTH_NEVER;
    const char *ours = in_own_home(grantable, path);
    EACH (store, &grantable->stores)
        if (path_within(*store, path) || path_within(*store, ours)) return BREADTH_NEVER;
    if (strings_contain(&grantable->projects, path)) return BREADTH_NARROW;
    return !path_parent(path)[1] || grantable_is_above_project(grantable, path) ? BREADTH_BROAD
                                                                                : BREADTH_NARROW;
}

const char *path_for_policy(const char *path, const char *project, const char *home) {
    if (project && path_within(path, project)) return text_format("${PROJECT}%s", path + strlen(project));
    return home && home[1] && path_within(path, home) ? text_format("~%s", path + strlen(home)) : path;
}
