#include "policy/host/git.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/host/git_config.h"

#include <fnmatch.h>
/* Reaching any of these refuses the launch, since what lies beyond could name hooks. */
enum { MAX_CONFIG_FILES = 256, MAX_SUBMODULE_DEPTH = 16, MAX_GIT_DIRECTORIES = 1024 };

/* The settings that make a commit in the sandbox the same as one outside. Others can hold tokens, or name
 * programs and keys. */
static const char *const copied_keys[] = {"user.name",
                                          "user.email",
                                          "author.name",
                                          "author.email",
                                          "committer.name",
                                          "committer.email",
                                          "init.defaultbranch",
                                          "core.autocrlf",
                                          "core.eol",
                                          "safe.directory",
                                          NULL};

struct scan {
    const struct host_env *host_env;
    const char *git_dir; /* NULL outside a repository */
    size_t directories;
    struct git_repository found;
};

struct settings {
    git_entries entries;
    bool of_user;  /* git skips a file of the user's that it may not read */
    strings files; /* every file that git might read, whether or not its condition holds now */
};

/* The config files whose includes led to a file. */
struct inclusion {
    const char *real_path;
    const struct inclusion *outer;
};

PRINTF(2) static void note_problem(struct scan *scan, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!scan->found.problem) scan->found.problem = text_vformat(format, args);
    va_end(args);
}

/* Empty if there is no such file. */
static const char *read_file(struct scan *scan, const char *path, bool may_be_unreadable) {
    struct buffer content = {0};
    if (file_read(path, MAX_GIT_FILE_BYTES, &content)) {
        if (strlen(buffer_text(&content)) < content.length)
            note_problem(scan, "%s holds a NUL byte; remove it", path);
        return buffer_text(&content);
    }
    if (errno == EFBIG)
        note_problem(scan, "%s is larger than %d MiB; shorten it", path, MAX_GIT_FILE_BYTES >> 20);
    else if (errno != ENOENT && errno != ENOTDIR && errno != EINVAL &&
             !(may_be_unreadable && errno == EACCES))
        note_problem(scan, "%s: %s; make it readable", path, strerror(errno));
    return "";
}

static bool condition_holds(const struct scan *scan, const char *condition, const char *file) {
    const char *exact = text_after(condition, "gitdir:"),
               *pattern = exact ? exact : text_after(condition, "gitdir/i:");
    if (!pattern || !scan->git_dir) return false;
    const char *tail = text_ends_with(pattern, "/") ? "/*" : "";
    if (text_after(pattern, "~/") && scan->host_env->real_home)
        pattern = path_join(scan->host_env->real_home, pattern + 2);
    else if (*pattern == '/' || text_after(pattern, "./"))
        pattern = path_join(path_parent(file), pattern);
    else
        pattern = text_format("*%s", path_clean(text_after(pattern, "**/") ? pattern + 2 : pattern));
    return fnmatch(text_format("%s%s", pattern, tail), scan->git_dir, exact ? 0 : FNM_CASEFOLD) == 0;
}

static void read_included(struct scan *scan, const char *file, const struct inclusion *outer, bool applies,
                          struct settings *out) {
    if (!file) return;
    const struct inclusion self = {outer ? resolve_path(file).path : file, outer};
    git_entries entries = {0};
    for (; outer; outer = outer->outer)
        if (text_equal(outer->real_path, self.real_path)) return;
    if (out->files.count == MAX_CONFIG_FILES) {
        note_problem(scan, "%s comes after %d other config files; merge some of those that %s includes", file,
                     MAX_CONFIG_FILES, self.outer ? self.outer->real_path : "git");
        return;
    }
    PUSH(&out->files, file);
    if (!git_config_parse(read_file(scan, file, out->of_user), &entries))
        note_problem(scan, "%s has a section name of more than %d bytes; shorten it", file,
                     MAX_GIT_SECTION_BYTES);
    EACH (entry, &entries) {
        const char *condition = git_config_subsection(entry->key, "includeif", "path");
        if (condition || text_equal(entry->key, "include.path"))
            read_included(scan, host_env_path(scan->host_env, path_parent(file), entry->value), &self,
                          applies && (!condition || condition_holds(scan, condition, file)), out);
        else if (applies)
            PUSH(&out->entries, *entry);
    }
}

static void read_settings(struct scan *scan, const char *file, struct settings *out) {
    read_included(scan, file, NULL, true, out);
}

/* The real path that a one-line file points at, or NULL. */
static const char *follow_pointer(struct scan *scan, const char *directory, const char *name,
                                  const char *prefix) {
    const char *text = read_file(scan, path_join(directory, name), true);
    const char *target = *text ? text_after(text, prefix) : NULL;
    return target ? resolve_path(path_join(directory, text_trim(target))).path : NULL;
}

static bool is_repository(const char *directory) {
    return S_ISDIR(resolve_path(path_join(directory, "objects")).mode) &&
           S_ISREG(resolve_path(path_join(directory, "HEAD")).mode);
}

static const char *configured_worktree(struct scan *scan, const char *git_dir) {
    struct settings settings = {0};
    read_settings(scan, path_join(git_dir, "config"), &settings);
    const char *worktree = git_config_get(&settings.entries, "core.worktree");
    return worktree ? resolve_path(path_join(git_dir, worktree)).path : NULL;
}

/* An earlier run may have written the .git file, so only files outside the working directory are trusted.
 * Returns the common directory of a linked worktree, or the git directory of a submodule. */
static const char *verified_repository(struct scan *scan, const char *git_dir) {
    const char *workdir = scan->host_env->workdir.path, *common = git_dir;
    const char *back = follow_pointer(scan, git_dir, "gitdir", "");
    if (path_within(git_dir, workdir)) return NULL;
    if (back) {
        common = path_parent(path_parent(git_dir));
        const char *named = follow_pointer(scan, git_dir, "commondir", "");
        if (!text_equal(back, path_join(workdir, ".git")) || !named || !text_equal(named, common) ||
            !text_equal(path_name(path_parent(git_dir)), "worktrees"))
            return NULL;
    } else {
        back = configured_worktree(scan, git_dir);
        if (!back || !text_equal(back, workdir)) return NULL;
    }
    return is_repository(common) && !host_env_holds_a_home(scan->host_env, common) ? common : NULL;
}

static void guard_worktrees(struct scan *scan, const char *common) {
    const char *parent = path_join(common, "worktrees");
    strings names = {0};
    if (!directory_names(parent, MAX_GIT_DIRECTORIES, &names)) {
        if (errno == EFBIG)
            note_problem(scan, "%s has more than %d entries; run git worktree prune", parent,
                         MAX_GIT_DIRECTORIES);
        if (errno != ENOENT) PUSH(&scan->found.pointers, parent);
        return;
    }
    EACH (name, &names) {
        const char *directory = path_join(parent, *name),
                   *pointer = follow_pointer(scan, directory, "gitdir", "");
        PUSH(&scan->found.pointers, path_join(directory, "commondir"));
        PUSH(&scan->found.pointers, path_join(directory, "gitdir"));
        PUSH(&scan->found.control, path_join(directory, "config.worktree"));
        /* Git takes a worktree that it cannot see for a deleted one, and would prune its index and HEAD. */
        if (!pointer || !path_within(pointer, scan->host_env->workdir.path))
            PUSH(&scan->found.control, directory);
        if (pointer && text_equal(path_name(pointer), ".git")) PUSH(&scan->found.pointers, pointer);
    }
}

/* A hook is often a link to a script in the project. */
static void guard_hooks(struct scan *scan, const char *directory) {
    strings names = {0};
    char first = 0;
    PUSH(&scan->found.control, directory);
    if (!directory_names(directory, MAX_GIT_DIRECTORIES, &names) && errno == EFBIG)
        note_problem(scan, "%s has more than %d entries; keep only hooks there", directory,
                     MAX_GIT_DIRECTORIES);
    EACH (name, &names)
        if (!text_ends_with(*name, ".sample") && readlink(path_join(directory, *name), &first, 1) == 1)
            PUSH(&scan->found.control, path_join(directory, *name));
}

static void guard_hooks_path(struct scan *scan, const git_entries *entries, const char *worktree) {
    const char *hooks = git_config_get(entries, "core.hookspath");
    hooks = hooks && *hooks ? host_env_path(scan->host_env, worktree, hooks) : NULL;
    if (hooks && !path_within(worktree, hooks) && !path_within(hooks, "/dev")) guard_hooks(scan, hooks);
}

static void guard_repository(struct scan *scan, const char *common, const char *worktree, unsigned depth) {
    struct settings settings = {0};
    read_settings(scan, path_join(common, "config"), &settings);
    /* Checked both before and after config.worktree, which git reads only if an extension is on. */
    guard_hooks_path(scan, &settings.entries, worktree);
    read_settings(scan, path_join(depth || !scan->git_dir ? common : scan->git_dir, "config.worktree"),
                  &settings);
    EACH (file, &settings.files) PUSH(&scan->found.control, *file);
    guard_hooks(scan, path_join(common, "hooks"));
    PUSH(&scan->found.control, path_join(common, "config.worktree"));
    PUSH(&scan->found.pointers, path_join(common, "commondir"));
    guard_hooks_path(scan, &settings.entries, worktree);
    guard_worktrees(scan, common);
    EACH (entry, &settings.entries) {
        const char *name = git_config_subsection(entry->key, "submodule", "url");
        if (!name) continue;
        if (depth == MAX_SUBMODULE_DEPTH || ++scan->directories > MAX_GIT_DIRECTORIES) {
            note_problem(scan,
                         "%s has submodules beyond %d in all, or %d deep; run git submodule deinit on some",
                         common, MAX_GIT_DIRECTORIES, MAX_SUBMODULE_DEPTH);
            return;
        }
        const char *module = path_clean(text_format("%s/modules/%s", common, name));
        const char *checkout = configured_worktree(scan, module);
        if (checkout) PUSH(&scan->found.pointers, path_join(checkout, ".git"));
        guard_repository(scan, module, checkout ? checkout : worktree, depth + 1);
    }
}

static void inspect_repository(struct scan *scan) {
    const char *workdir = scan->host_env->workdir.path, *dot_git = path_join(workdir, ".git"), *common = NULL;
    struct resolved_path resolved = resolve_path(dot_git);
    if (S_ISDIR(resolved.mode)) {
        scan->git_dir = resolved.path;
        common = dot_git;
    } else if (!resolved.mode) {
        PUSH(&scan->found.control, dot_git);
    } else {
        PUSH(&scan->found.pointers, dot_git);
        scan->git_dir = follow_pointer(scan, workdir, ".git", "gitdir:");
        common = scan->git_dir ? verified_repository(scan, scan->git_dir) : NULL;
        if (common)
            PUSH(&scan->found.directories, common);
        else if (scan->git_dir && path_within(scan->git_dir, workdir))
            common = scan->git_dir;
    }
    if (common) guard_repository(scan, common, workdir, 0);
}

/* NULL if git would not read it either. With only a part of it, `git add` would take files that it skips
 * outside. */
static const char *read_ignore_file(const char *path, const char **problem) {
    struct buffer content = {0};
    if (!file_read(path, MAX_GIT_FILE_BYTES, &content)) {
        if (errno == EFBIG)
            *problem = text_format("it is larger than %d MiB; shorten it", MAX_GIT_FILE_BYTES >> 20);
        return NULL;
    }
    if (strlen(buffer_text(&content)) < content.length) *problem = NOT_UTF8;
    return buffer_text(&content);
}

static void inspect_user(struct scan *scan) {
    const struct host_env *host_env = scan->host_env;
    const char *global = host_env_getenv(host_env, "GIT_CONFIG_GLOBAL"),
               *xdg = host_env_getenv(host_env, "XDG_CONFIG_HOME");
    const char *directory =
        host_env_path(host_env, host_env->cwd, xdg ? text_format("%s/git", xdg) : "~/.config/git");
    struct settings settings = {.of_user = true};
    if (!host_env_getenv(host_env, "GIT_CONFIG_NOSYSTEM")) read_settings(scan, "/etc/gitconfig", &settings);
    if (directory && !global) read_settings(scan, path_join(directory, "config"), &settings);
    read_settings(scan, host_env_path(host_env, host_env->cwd, global ? global : "~/.gitconfig"), &settings);
    EACH (file, &settings.files)
        if (!path_within(*file, "/dev")) PUSH(&scan->found.control, *file);
    guard_hooks_path(scan, &settings.entries, host_env->workdir.path);

    struct buffer config = {0};
    EACH (entry, &settings.entries)
        if (words_find(copied_keys, entry->key) >= 0) buffer_printf(&config, "%s", git_config_format(entry));
    scan->found.config = config.data;

    const char *ignore = git_config_get(&settings.entries, "core.excludesfile");
    ignore = ignore      ? host_env_path(host_env, host_env->workdir.path, ignore)
             : directory ? path_join(directory, "ignore")
                         : NULL;
    if (!ignore) return;
    /* Its text is copied into the sandbox, so the path must not go through a symlink that the program could
     * create. */
    struct resolved_path resolved = resolve_path(ignore);
    EACH (link, &resolved.links)
        if (path_within(link->path, host_env->workdir.path)) return;
    scan->found.ignore_path = resolved.path;
    scan->found.ignore = read_ignore_file(resolved.path, &scan->found.ignore_problem);
}

struct git_repository git_inspect(const struct host_env *host_env) {
    struct scan scan = {.host_env = host_env};
    inspect_repository(&scan);
    inspect_user(&scan);
    return scan.found;
}
