#include "backends/linux/guard/repositories.h"

#include "backends/changes/git_client.h"
#include "backends/linux/guard/targets.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <stdio.h>

enum { MAX_FOUND_PATHS = 20000 };

static void add_rules(const struct guard *guard, enum guard_kind kind, const char *path,
                      struct repository_rules *out) {
    if (!rules_holding(&guard->spec->files.write, path)) return;
    EACH (git, &guard->plan.rules)
        if (git->git_control)
            PUSH(&out->rules, (struct guard_rule){kind == GUARD_PROTECT ? git->kind : kind, git->origin,
                                                  .pattern = {path, "", false}});
}

/* A run could chmod a directory so that the path inside it cannot be resolved, so the directory stands in. */
static void add_resolved(const struct guard *guard, enum guard_kind kind, const char *path,
                         struct repository_rules *out) {
    const struct resolved_path resolved = resolve_path(path);
    add_rules(guard, resolved.blocked_at ? GUARD_PROTECT : kind,
              resolved.blocked_at ? resolved.blocked_at : resolved.path, out);
    EACH (link, &resolved.links) add_rules(guard, GUARD_PROTECT, link->path, out);
}

static bool is_private(const struct guard *guard, const char *path) {
    const struct file_spec *files = &guard->spec->files;
    return (guard->rundir_parent && path_within(path, guard->rundir_parent)) ||
           (files->cache && path_within(path, files->cache));
}

/* Jobs fill those directories unchecked, and the host sees them at the same paths. */
static bool is_unchecked(const struct guard *guard, const char *state, const char *path) {
    return is_private(guard, path) || (state && path_within(path, state));
}

/* Git takes a worktree that it cannot see for a deleted one, and would prune its index and HEAD. */
static bool is_out_of_sight(const struct guard *guard, const struct linked_worktree *worktree) {
    if (!worktree->pointer || (access(worktree->pointer, F_OK) < 0 && errno == ENOENT)) return false;
    return spec_access(&guard->spec->files, path_parent(worktree->pointer)) != ACCESS_WRITE &&
           !is_private(guard, worktree->pointer);
}

static void remember(struct guard *guard, const struct repository_rules *found) {
    ARENA_USE(NULL);
    EACH (rule, &found->rules)
        if (rule->kind >= GUARD_PROTECT && guard->found.count < MAX_FOUND_PATHS &&
            !strings_contain(&guard->found, rule->pattern.base))
            PUSH(&guard->found, text_format("%s", rule->pattern.base));
}

static struct git_control read_control(struct git_reader *reader, const struct guard_request *request) {
    struct git_control control = {0};
    const char *directory = request->path;
    if (request->kind == REQUEST_POINTED_AT) {
        git_control_add_repository(reader, directory, request->text, &control);
        return control;
    }
    git_control_add_directory(reader, directory, &control);
    /* A grant can lie inside a repository, whose config names paths in it. */
    while (request->kind == REQUEST_REPOSITORIES && directory[1] && !control.fixed.count)
        git_control_add_directory(reader, directory = path_parent(directory), &control);
    return control;
}

/* With no state directory there is no cache either, and so nothing that a later run's symlink could lead to.
 */
static void add_earlier_targets(const struct guard *guard, struct repository_rules *found) {
    const char *state = guard_state_directory(guard);
    strings targets = {0};
    if (state && !targets_list(state, &targets))
        found->problem = text_format("%s: %s; remove it", targets_file(state), strerror(errno));
    EACH (target, &targets) {
        add_rules(guard, GUARD_NO_SYMLINK, *target, found);
        add_rules(guard, GUARD_NO_SYMLINK, text_format("%s.git", *target), found);
    }
}

struct repository_rules repositories_read(struct guard *guard, const struct guard_request *request) {
    struct git_reader reader = {guard->spec->files.host_env, .waits = false};
    const struct git_control control = read_control(&reader, request);
    struct repository_rules found = {.problem = reader.problem};
    EACH (path, &control.protected) add_resolved(guard, GUARD_PROTECT, *path, &found);
    EACH (path, &control.targets) add_resolved(guard, GUARD_NO_SYMLINK, *path, &found);
    EACH (worktree, &control.worktrees)
        if (is_out_of_sight(guard, worktree))
            add_rules(guard, GUARD_WORKTREE, resolve_path(worktree->record).path, &found);
    if (request->kind == REQUEST_REPOSITORIES) add_earlier_targets(guard, &found);
    const strings *const sources[] = {&control.fixed, &control.protected, &control.worktree_lists};
    for (size_t i = 0; i < COUNT(sources); i++)
        EACH (path, sources[i]) PUSH(&found.sources, *path);
    strings_sort_unique(&found.sources);
    remember(guard, &found);
    return found;
}

/* Every run reads the project's own repository, and nothing in its git directory can be a symlink. */
static bool remember_target(const struct guard *guard, const char *source, const char *target) {
    const struct file_spec *files = &guard->spec->files;
    const char *git_dir = files->git->git_dir;
    if (!guard_state_directory(guard) || !rules_holding(&files->write, target)) return true;
    return (git_dir && path_within(target, git_dir)) ||
           targets_remember(guard_state_directory(guard), source, target);
}

/* Nothing is guarded in the state directory, where the cache outlives the run. */
void repositories_locate(const struct guard *guard, const struct guard_request *request,
                         struct guard_reply *reply) {
    const struct file_spec *files = &guard->spec->files;
    const char *state = files->host_env->state ? resolve_path(files->host_env->state).path : NULL;
    const struct resolved_path resolved = resolve_path(request->path);
    bool unsafe = resolved.blocked_at || path_within(resolved.path, "/proc") ||
                  is_unchecked(guard, state, resolved.path);
    EACH (link, &resolved.links)
        unsafe |= rules_holding(&files->write, link->path) || is_unchecked(guard, state, link->path);
    /* The next run is granted the objects that the project borrows. */
    unsafe |= text_ends_with(request->text, "/alternates") && spec_access(files, resolved.path) < ACCESS_READ;
    unsafe |= strlen(resolved.path) >= sizeof reply->text;
    reply->errnum = unsafe || !remember_target(guard, request->text, resolved.path) ? EACCES : 0;
    snprintf(reply->text, sizeof reply->text, "%s", resolved.path);
}

/* False unless the program may read that repository itself. */
static bool query_of(const struct guard *guard, const char *worktree, struct git_query *out) {
    const struct file_spec *files = &guard->spec->files;
    struct git_reader reader = {files->host_env, .waits = false};
    const struct resolved_path dot_git = resolve_path(path_join(worktree, ".git"));
    const char *git_dir =
        S_ISDIR(dot_git.mode) ? dot_git.path : git_follow_pointer(&reader, worktree, ".git", "gitdir:");
    if (!git_dir) return false;
    const char *common = git_common_directory(&reader, git_dir);
    *out = (struct git_query){worktree, git_dir, {0}};
    PUSH(&out->git_directories, git_dir);
    PUSH(&out->git_directories, common);
    return spec_access(files, resolve_path(path_join(git_dir, "index")).path) >= ACCESS_READ &&
           spec_access(files, resolve_path(path_join(common, "objects")).path) >= ACCESS_READ;
}

/* Git replaces the index by a rename, so the descriptor keeps the old content. */
int repositories_note_index(struct guard *guard, const char *path) {
    struct git_query query;
    if (guard->index_noted) return 0;
    if (!query_of(guard, host_env_project(guard->spec->files.host_env), &query)) return ENOENT;
    if (!path_within(path, query.git_dir) && !path_within(path, query.git_directories.items[1]))
        return ENOENT;
    guard->old_index =
        open(path_join(query.git_dir, "index"), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    guard->index_noted = true;
    return 0;
}

int repositories_indexed_blob(const struct guard *guard, const char *path) {
    struct git_query query;
    for (const char *worktree = path; worktree[1];) {
        worktree = path_parent(worktree);
        if (access(path_join(worktree, ".git"), F_OK) == 0)
            return query_of(guard, worktree, &query) ? git_client_indexed_blob(&query, path) : -1;
    }
    return -1;
}

bool repositories_differing(const struct guard *guard, const strings *held, strings *out, struct error *err) {
    struct git_query query;
    strings differing = {0}, in_worktree = {0};
    if (!guard->index_noted || !query_of(guard, host_env_project(guard->spec->files.host_env), &query))
        return true;
    EACH (path, held)
        if (path_within(*path, query.worktree)) PUSH(&in_worktree, *path);
    if (!git_client_differing(&query, guard->old_index, &in_worktree, &differing, err)) return false;
    EACH (path, &differing)
        if (strings_contain(held, *path) || guard_protects(guard, *path)) PUSH(out, *path);
    return true;
}
