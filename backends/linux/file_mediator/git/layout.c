#include "backends/linux/file_mediator/git/layout.h"

#include "backends/linux/file_mediator/case_folding.h"
#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <sys/stat.h>

const char *assumption_current_path(const struct assumption *assumption, const char *path) {
    bool has_moved = assumption && assumption->to && path_within(path, assumption->to);
    return has_moved ? text_format("%s%s", assumption->from, path + strlen(assumption->to)) : path;
}

/* 0 if it is absent. What cannot be examined counts as a file. */
static mode_t type_at(const char *directory, const char *name, const struct assumption *assumption) {
    const char *path = path_join(directory, name);
    struct stat status;
    if (assumption && assumption->arrived && text_equal(path, assumption->arrived)) return S_IFREG;
    if (lstat(assumption_current_path(assumption, path), &status) == 0) return status.st_mode & S_IFMT;
    return errno == ENOENT || errno == ENOTDIR ? 0 : S_IFREG;
}

static bool has_objects_and_refs(const char *directory, const struct assumption *assumption) {
    return type_at(directory, "objects", assumption) && type_at(directory, "refs", assumption);
}

/* A worktree's record does not count, since tree_check_departure does not see its commondir go. */
static bool holds_branches(const char *directory, const struct assumption *assumption) {
    return path_is_named(directory, ".git") ||
           (has_objects_and_refs(directory, assumption) && git_likeness(directory, assumption));
}

/* refs/remotes/origin has a HEAD, and may have branches called config or hooks. */
static bool is_among_refs(const char *directory, const struct assumption *assumption) {
    while (directory[1]) {
        directory = path_parent(directory);
        const char *refs = path_parent(directory), *above = path_parent(refs);
        if (!path_is_named(directory, "remotes") || !path_is_named(refs, "refs")) continue;
        if (holds_branches(above, assumption) ||
            (path_is_named(above, "logs") && holds_branches(path_parent(above), assumption)))
            return true;
    }
    return false;
}

enum git_likeness git_likeness(const char *directory, const struct assumption *assumption) {
    if (path_is_named(directory, ".git")) return GIT_LIKE_WHOLLY;
    mode_t head = type_at(directory, "HEAD", assumption);
    if (!S_ISREG(head) && !S_ISLNK(head)) return GIT_UNLIKE;
    if (type_at(directory, "commondir", assumption) || has_objects_and_refs(directory, assumption))
        return GIT_LIKE_WHOLLY;
    return is_among_refs(directory, assumption) ? GIT_UNLIKE : GIT_LIKE_BY_HEAD;
}

const char *git_signature_name(const char *path) {
    static const char *const names[] = {"HEAD", "objects", "refs", "commondir"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (path_is_named(path, names[i])) return names[i];
    return NULL;
}

const char *git_common_of_record(const char *directory, const struct assumption *assumption) {
    const char *parent = path_parent(directory), *common = path_parent(parent);
    return path_is_named(parent, "worktrees") && git_likeness(common, assumption) == GIT_LIKE_WHOLLY ? common
                                                                                                     : NULL;
}

static const struct known_name {
    const char *names[3]; /* the last component first */
    enum git_file_kind kind;
    enum git_likeness least;
} known_names[] = {
    {{"config"}, GIT_FILE_CONFIG, GIT_LIKE_BY_HEAD},
    {{"config.worktree"}, GIT_FILE_CONFIG, GIT_LIKE_BY_HEAD},
    {{"commondir"}, GIT_FILE_COMMONDIR, GIT_LIKE_BY_HEAD},
    {{"hooks"}, GIT_FILE_DIRECTORY, GIT_LIKE_BY_HEAD},
    {{"index"}, GIT_FILE_INDEX, GIT_LIKE_WHOLLY},
    {{"alternates", "info", "objects"}, GIT_FILE_ALTERNATES, GIT_LIKE_WHOLLY},
    {{"git-rebase-todo", "rebase-merge"}, GIT_FILE_TODO, GIT_LIKE_WHOLLY},
    {{"strategy", "rebase-merge"}, GIT_FILE_STRATEGY, GIT_LIKE_WHOLLY},
    {{"todo", "sequencer"}, GIT_FILE_TODO, GIT_LIKE_WHOLLY},
    {{"opts", "sequencer"}, GIT_FILE_SEQUENCER_OPTIONS, GIT_LIKE_WHOLLY},
};

/* The directory in which `path` has that name, or NULL. */
static const char *directory_above(const char *path, const struct known_name *known) {
    for (size_t i = 0; i < COUNT(known->names) && known->names[i]; i++, path = path_parent(path))
        if (!path_is_named(path, known->names[i])) return NULL;
    return path;
}

static struct git_file by_name(const char *path, const struct assumption *assumption) {
    const char *parent = path_parent(path);
    if (path_is_named(path, ".git")) return (struct git_file){GIT_FILE_POINTER, parent, NULL};
    if (path_is_named(path, "gitdir") && git_common_of_record(parent, assumption))
        return (struct git_file){GIT_FILE_BACK_POINTER, parent, NULL};
    if (path_is_named(path, "commondir") &&
        (type_at(parent, "HEAD", assumption) == S_IFREG || git_common_of_record(parent, assumption)))
        return (struct git_file){GIT_FILE_COMMONDIR, parent, NULL};
    if (text_after(fold_case(path_name(path)), "sharedindex.") &&
        git_likeness(parent, assumption) == GIT_LIKE_WHOLLY)
        return (struct git_file){GIT_FILE_INDEX, parent, NULL};
    for (const struct known_name *known = known_names; known < known_names + COUNT(known_names); known++) {
        const char *git_dir = directory_above(path, known);
        if (git_dir && git_likeness(git_dir, assumption) >= known->least)
            return (struct git_file){known->kind, git_dir, NULL};
    }
    return (struct git_file){0};
}

static struct git_file by_directory(const char *path, mode_t type, const struct assumption *assumption) {
    struct git_file outermost = {0};
    for (const char *entry = path, *directory = path_parent(path); directory[1];
         entry = directory, directory = path_parent(entry)) {
        bool is_hooks = path_is_named(directory, "hooks");
        if (!is_hooks && !path_is_named(directory, "remotes") && !path_is_named(directory, "branches"))
            continue;
        if (is_hooks && entry == path && S_ISREG(type) && text_ends_with(path, ".sample")) continue;
        if (git_likeness(path_parent(directory), assumption) >=
            (is_hooks ? GIT_LIKE_BY_HEAD : GIT_LIKE_WHOLLY))
            outermost = (struct git_file){GIT_FILE_RUN, path_parent(directory), entry};
    }
    return outermost;
}

struct git_file git_classify(const char *path, mode_t type, const struct assumption *assumption) {
    const struct git_file run = by_directory(path, type, assumption);
    if (run.kind || S_ISDIR(type)) return run;
    const struct git_file named = by_name(path, assumption);
    return named.kind == GIT_FILE_DIRECTORY && S_ISREG(type) ? (struct git_file){0} : named;
}

/* `git init` makes one such link, to learn whether the file system has them. */
static bool is_probe(const char *path, const char *link) {
    const char *name = path_name(path);
    return link && text_equal(link, "testing") && *name == 't' && strlen(name) == strlen("tXXXXXX");
}

bool git_allows_symlink(const char *path, const char *link, const struct assumption *assumption) {
    if (is_probe(path, link)) return true;
    while (path[1])
        if (git_likeness(path = path_parent(path), assumption) == GIT_LIKE_WHOLLY) return false;
    return true;
}

bool git_reads_directory(const char *directory) {
    if (git_likeness(directory, NULL) == GIT_LIKE_WHOLLY) return true;
    return (path_is_named(directory, "hooks") || path_is_named(directory, "worktrees")) &&
           git_likeness(path_parent(directory), NULL);
}
