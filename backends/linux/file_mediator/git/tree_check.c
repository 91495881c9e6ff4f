#include "backends/linux/file_mediator/git/tree_check.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/case_folding.h"
#include "backends/linux/file_mediator/discovery.h"
#include "backends/linux/file_mediator/git/checked_file.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/views.h"
#include "base/fd.h"
#include "base/path.h"

#include <dirent.h>
#include <fcntl.h>

enum { MAX_ENTRIES = 1000000, MAX_DEPTH = 128 };

struct walk {
    const struct call *call;
    const char *top;
    struct assumption assumption;
    /* Returns 0 to go on, or the errno that ends the walk. */
    int (*visit)(struct walk *walk, const char *path, mode_t type);
    size_t entries;
    bool needs_copy;
};

/* 0 if it is gone. */
static mode_t type_of(const char *path, unsigned char listed) {
    struct stat status;
    if (listed != DT_UNKNOWN) return DTTOIF((mode_t)listed);
    return lstat(path, &status) == 0 ? status.st_mode & S_IFMT : errno == ENOENT ? 0 : S_IFDIR;
}

static int walk_directory(struct walk *walk, const char *directory, unsigned depth);

/* Gives EXDEV for what cannot be looked through. */
static int walk_entry(struct walk *walk, const char *directory, const char *name, unsigned char listed,
                      unsigned depth) {
    ARENA_SCOPE;
    const char *path = path_join(directory, name);
    if (++walk->entries > MAX_ENTRIES || depth == MAX_DEPTH || strlen(path) >= PATH_MAX) return EXDEV;
    mode_t type = type_of(path, listed);
    int errnum = type ? walk->visit(walk, path, type) : 0;
    return errnum || !S_ISDIR(type) ? errnum : walk_directory(walk, path, depth + 1);
}

/* An empty directory can be removed without being read, but that is rare enough to be left to a copy. */
static int walk_directory(struct walk *walk, const char *directory, unsigned depth) {
    DIR *stream = opendir(directory);
    int errnum = stream ? 0 : EXDEV;
    while (!errnum) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry && errno) errnum = EXDEV;
        if (!entry) break;
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            errnum = walk_entry(walk, directory, entry->d_name, entry->d_type, depth);
    }
    if (stream) closedir(stream);
    return errnum;
}

/* As if the job had just written all of it, under the name that it will have. */
static const char *problem_as_new(const struct walk *walk, const char *path,
                                  const struct judgement *judgement, struct bytes *out) {
    struct content content = {path, judgement, &walk->assumption, {"", 0}, {"", 0}};
    const char *why = git_content_read_path(assumption_current_path(&walk->assumption, path),
                                            judgement->git.kind, &content.after);
    *out = content.after;
    return why ? why : git_content_problem(&content);
}

static int visit_moved(struct walk *walk, const char *path, mode_t type) {
    const char *next = text_format("%s%s", walk->assumption.to, path + strlen(walk->top));
    const char *problem = path_is_named(path, ".git") || path_is_named(path, "HEAD")
                              ? discovery_visit(path_parent(path))
                              : NULL;
    if (problem)
        return admit_refuse(walk->call, path_parent(path), &(struct judgement){0},
                            text_format("cannot tell which hooks to protect: %s", problem));
    const struct judgement was = judge_change((struct change){CHANGE_LEAVE, path, type, NULL, NULL});
    bool is_held = was.verdict == VERDICT_PROTECTED && views_top_of(path);
    if (was.verdict >= VERDICT_PROTECTED && !is_held) return admit_refuse(walk->call, path, &was, NULL);
    const struct judgement will_be =
        area_of(next) & RULE_GUARDED
            ? judge_change((struct change){CHANGE_ARRIVE, next, type, NULL, &walk->assumption})
            : (struct judgement){0};
    struct bytes content;
    if (was.verdict == VERDICT_CHECKED && was.git.kind == GIT_FILE_CONFIG &&
        will_be.verdict != VERDICT_CHECKED) {
        int errnum = checked_file_may_leave(walk->call, &was, &(struct target){.path = path});
        if (errnum) return errnum;
    }
    if (was.verdict == VERDICT_CHECKED && will_be.verdict == VERDICT_CHECKED &&
        was.git.kind == will_be.git.kind) {
        const char *why = problem_as_new(walk, next, &will_be, &content);
        return why ? admit_refuse(walk->call, path, &was, why) : 0;
    }
    walk->needs_copy |= is_held ? will_be.verdict != VERDICT_PROTECTED : will_be.verdict != VERDICT_PLAIN;
    return 0;
}

int tree_check_move(const struct call *call, const char *from, const char *to) {
    struct walk walk = {call, from, {from, to, NULL}, visit_moved, 0, false};
    enum views_beneath views = views_beneath(from);
    if (views == VIEWS_OF_HOST_PATHS)
        return admit_refuse(call, from, &(struct judgement){.rule = judge_git_rule(from)},
                            "it holds a protected path");
    int errnum = walk_directory(&walk, from, 0);
    return errnum ? errnum : walk.needs_copy || views ? EXDEV : 0;
}

/* The program may have it open, or have another link to it. */
static int renew_inode(const char *path, struct bytes content) {
    struct stat status;
    SCOPED_FD directory = fd_open_exact(AT_FDCWD, path_parent(path));
    if (directory < 0 || fstatat(directory, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0) return errno;
    return checked_file_write(directory, path_name(path), content, &status);
}

static int refuse_for(const struct walk *walk, const struct judgement *judgement, const char *why) {
    return admit_refuse(walk->call,
                        walk->assumption.arrived ? walk->assumption.arrived : path_join(walk->top, "HEAD"),
                        &(struct judgement){VERDICT_READ_ONLY, judgement->rule, walk->top, NULL, {0}}, why);
}

static int visit_arriving(struct walk *walk, const char *path, mode_t type) {
    const struct judgement will_be =
        judge_change((struct change){CHANGE_ARRIVE, path, type, NULL, &walk->assumption});
    const struct judgement is = judge_change((struct change){CHANGE_ARRIVE, path, type, NULL, NULL});
    struct bytes content;
    if (will_be.verdict <= is.verdict && will_be.git.kind == is.git.kind) return 0;
    const char *why = will_be.verdict == VERDICT_CHECKED ? problem_as_new(walk, path, &will_be, &content)
                                                         : "git would run or follow it";
    return why ? refuse_for(walk, &will_be,
                            text_format("that would make a git directory that holds %s, and %s", path, why))
               : renew_inode(path, content);
}

/* With only HEAD, no other names are guarded, and the directory may be a large one. */
static int walk_git_directory(struct walk *walk, enum git_likeness likeness) {
    static const char *const names[] = {"config", "config.worktree", "commondir", "hooks"};
    int errnum = likeness == GIT_LIKE_WHOLLY ? walk_directory(walk, walk->top, 0) : 0;
    for (size_t i = 0; likeness != GIT_LIKE_WHOLLY && !errnum && i < COUNT(names); i++)
        errnum = walk_entry(walk, walk->top, names[i], DT_UNKNOWN, 0);
    const struct judgement judgement = {.rule = judge_git_rule(walk->top)};
    return errnum == EXDEV
               ? refuse_for(walk, &judgement, "not all of the git directory can be looked through")
               : errnum;
}

static bool is_guarded_signature(const struct target *target) {
    return git_signature_name(target->path) && area_of(target->path) & RULE_GUARDED &&
           judge_git_rule(target->path) && !views_top_of(target->path);
}

int tree_check_arrival(const struct call *call, const struct target *target, mode_t type) {
    if (path_is_named(target->path, ".git")) discovery_invalidate();
    if (!is_guarded_signature(target)) return 0;
    const char *directory = path_parent(target->path), *name = git_signature_name(target->path);
    if (text_equal(name, "HEAD") && !S_ISREG(type) && !S_ISLNK(type))
        return target->status.st_mode ? tree_check_departure(call, target) : 0;
    struct walk walk = {call, directory, {.arrived = path_join(directory, name)}, visit_arriving, 0, false};
    enum git_likeness will_be = git_likeness(directory, &walk.assumption);
    if (will_be <= git_likeness(directory, NULL)) return 0;
    discovery_invalidate();
    if (S_ISLNK(type) && will_be == GIT_LIKE_WHOLLY)
        return refuse_for(&walk, &(struct judgement){.rule = judge_git_rule(directory)},
                          "git would write through a symlink in its directory");
    return walk_git_directory(&walk, will_be);
}

static int visit_departing(struct walk *walk, const char *path, mode_t type) {
    const struct judgement is = judge_change((struct change){CHANGE_LEAVE, path, type, NULL, NULL});
    struct bytes content;
    bool is_active = is.verdict == VERDICT_CHECKED
                         ? is.git.kind == GIT_FILE_CONFIG && problem_as_new(walk, path, &is, &content)
                         : is.verdict && is.git.kind;
    return is_active ? refuse_for(walk, &is, text_format("without it, %s would no longer be protected", path))
                     : 0;
}

/* A common directory needs no HEAD of its own. */
static bool has_worktrees(const char *directory) {
    const char *parent = path_join(directory, "worktrees");
    strings records = {0};
    if (!directory_names(parent, SIZE_MAX, &records)) return errno != ENOENT && errno != ENOTDIR;
    EACH (record, &records)
        if (access(text_format("%s/%s/commondir", parent, *record), F_OK) == 0 || errno == EACCES)
            return true;
    return false;
}

static int visit_ref(struct walk *walk, const char *path, mode_t type) {
    const char *directory = path_parent(path);
    struct stat status;
    (void)type;
    if (!path_is_named(path, "config") && !path_is_named(path, "config.worktree") &&
        !path_is_named(path, "hooks"))
        return 0;
    if (lstat(path_join(directory, "HEAD"), &status) < 0 || git_likeness(directory, NULL)) return 0;
    return admit_refuse(walk->call, walk->top, &(struct judgement){.rule = judge_git_rule(path)},
                        text_format("git could then take %s for its own; remove that first", path));
}

/* Among refs, config and hooks beside a HEAD are not checked. They would pass for checked ones once the
 * directory above is no longer git's. */
static int check_refs(const struct call *call, const char *directory) {
    struct walk walk = {call, directory, {0}, visit_ref, 0, false};
    int errnum = walk_entry(&walk, directory, "refs", DT_UNKNOWN, 0);
    if (!errnum) errnum = walk_entry(&walk, directory, "logs", DT_UNKNOWN, 0);
    return errnum == EXDEV ? refuse_for(&walk, &(struct judgement){.rule = judge_git_rule(directory)},
                                        "not all of the git directory can be looked through")
                           : errnum;
}

int tree_check_departure(const struct call *call, const struct target *target) {
    const char *directory = path_parent(target->path);
    if (!is_guarded_signature(target) || path_is_named(directory, ".git")) return 0;
    enum git_likeness likeness = git_likeness(directory, NULL);
    int errnum = likeness == GIT_LIKE_WHOLLY ? check_refs(call, directory) : 0;
    if (errnum || !likeness || !path_is_named(target->path, "HEAD") || S_ISDIR(target->status.st_mode))
        return errnum;
    struct walk walk = {call, directory, {0}, visit_departing, 0, false};
    if (has_worktrees(directory))
        return refuse_for(&walk, &(struct judgement){.rule = judge_git_rule(directory)},
                          "its worktrees would still read the config beside it; remove them first");
    return walk_git_directory(&walk, GIT_LIKE_BY_HEAD);
}
