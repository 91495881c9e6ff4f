#include "backends/changes/history/git_directories.h"

#include "backends/changes/history/states.h"
#include "base/path.h"

#include <strings.h>

static const char *const checked_names[] = {"config", "config.worktree", "commondir", "hooks"};

static bool is_newer(const char *directory, const char *name, struct timespec start) {
    struct stat status;
    return lstat(path_join(directory, name), &status) == 0 && time_is_after(status.st_ctim, start);
}

/* What is called .git is checked whatever it holds. */
static bool completes_pair(const char *path, bool is_new, struct timespec start) {
    const char *directory = path_parent(path), *name = path_name(path);
    if (text_equal(path_name(directory), ".git")) return false;
    for (size_t i = 0; i < COUNT(checked_names); i++) {
        if (strcasecmp(name, checked_names[i]) == 0 && is_newer(directory, "HEAD", start)) return true;
        if (is_new && strcasecmp(name, "HEAD") == 0 && is_newer(directory, checked_names[i], start))
            return true;
    }
    return false;
}

bool change_completes_git_directory(const char *project, const struct change *change, struct timespec start) {
    for (const char *path = change->path; change->after.mode && path[1] && !text_equal(path, project);
         path = path_parent(path))
        if (completes_pair(path, path == change->path && (change->before.mode ^ change->after.mode) & S_IFMT,
                           start))
            return true;
    return false;
}
