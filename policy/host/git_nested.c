#include "policy/host/git_nested.h"

#include "base/os/resolved_path.h"
#include "base/path.h"

#include <errno.h>
#include <fts.h>
#include <unistd.h>

/* Returns whether to look inside the directory. */
typedef bool visitor(struct git_reader *reader, const char *directory);

/* A job could close a directory of ours to this search, and open it again in the next run. */
static void check_searchable(struct git_reader *reader, const char *directory) {
    struct stat status;
    if (access(directory, R_OK | X_OK) < 0 && lstat(directory, &status) == 0 && status.st_uid == geteuid())
        git_note_problem(reader, "%s cannot be searched for repositories; make it readable", directory);
}

static void walk(struct git_reader *reader, const char *top, visitor *visit) {
    char *const roots[] = {text_format("%s", top), NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!tree) {
        git_note_problem(reader, "%s: %s", top, strerror(errno));
        return;
    }
    for (FTSENT *entry = NULL; (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_D) continue;
        check_searchable(reader, entry->fts_path);
        if (entry->fts_level && !visit(reader, path_clean(entry->fts_path))) fts_set(tree, entry, FTS_SKIP);
    }
    fts_close(tree);
}

static void read_git_directory(struct git_reader *reader, const char *git_dir) {
    git_read_settings(reader, path_join(git_dir, "config"), NEW(struct git_settings));
    git_read_settings(reader, path_join(git_dir, "config.worktree"), NEW(struct git_settings));
    git_read_modules(reader, git_dir);
}

/* A submodule's name can have slashes. */
static bool visit_module(struct git_reader *reader, const char *directory) {
    if (!S_ISREG(resolve_path(path_join(directory, "config")).mode)) return true;
    read_git_directory(reader, directory);
    return false;
}

void git_read_modules(struct git_reader *reader, const char *git_dir) {
    const char *modules = path_join(git_dir, "modules");
    if (access(modules, F_OK) == 0) walk(reader, modules, visit_module);
}

static bool visit_project(struct git_reader *reader, const char *directory) {
    static const char *const skipped[] = {".git", "node_modules", "site-packages", NULL};
    if (text_equal(path_name(directory), ".git")) read_git_directory(reader, directory);
    return words_find(skipped, path_name(directory)) < 0;
}

void git_read_nested(struct git_reader *reader, const char *project) { walk(reader, project, visit_project); }
