#include "policy/host/git.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/host/git_nested.h"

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

static bool is_repository(const char *directory) {
    return S_ISDIR(resolve_path(path_join(directory, "objects")).mode) &&
           S_ISREG(resolve_path(path_join(directory, "HEAD")).mode);
}

/* An earlier run may have written the .git file, so only files outside the working directory are trusted.
 * Returns the common directory of a linked worktree, or the git directory of a submodule. */
static const char *verified_repository(struct git_reader *reader, const char *git_dir) {
    const char *workdir = host_env_project(reader->host_env), *common = git_dir;
    const char *back = git_follow_pointer(reader, git_dir, "gitdir", "");
    if (path_within(git_dir, workdir)) return NULL;
    if (back) {
        common = path_parent(path_parent(git_dir));
        const char *named = git_follow_pointer(reader, git_dir, "commondir", "");
        if (!text_equal(back, path_join(workdir, ".git")) || !named || !text_equal(named, common) ||
            !text_equal(path_name(path_parent(git_dir)), "worktrees"))
            return NULL;
    } else {
        back = git_configured_worktree(reader, git_dir);
        if (!back || !text_equal(back, workdir)) return NULL;
    }
    return is_repository(common) && !host_env_holds_a_home(reader->host_env, common) ? common : NULL;
}

/* The guard lets no job name a directory here that it could not read. Git follows them five deep. */
static void add_alternates(const char *objects, unsigned depth, strings *out) {
    const char *text =
        depth <= 5 ? file_text(path_join(objects, "info/alternates"), MAX_GIT_FILE_BYTES) : NULL;
    const strings lines = text_split(text ? text : "", '\n');
    EACH (line, &lines) {
        const char *path = path_join(objects, *line), *real = resolve_path(path).path;
        if (strchr("#\"", **line) || strings_contain(out, path) || out->count == MAX_GIT_DIRECTORIES)
            continue;
        if (!text_equal(path_name(real), "objects") || !is_repository(path_parent(real))) continue;
        PUSH(out, path);
        add_alternates(real, depth + 1, out);
    }
}

static void inspect_repository(struct git_reader *reader, struct git_repository *out) {
    const char *workdir = host_env_project(reader->host_env);
    const struct resolved_path dot_git = resolve_path(path_join(workdir, ".git"));
    if (!dot_git.mode) return;
    out->git_dir = reader->git_dir =
        S_ISDIR(dot_git.mode) ? dot_git.path : git_follow_pointer(reader, workdir, ".git", "gitdir:");
    if (!out->git_dir) return;
    const char *common = S_ISDIR(dot_git.mode) ? NULL : verified_repository(reader, out->git_dir);
    if (common) PUSH(&out->directories, common);
    if (common || S_ISDIR(dot_git.mode))
        add_alternates(path_join(common ? common : dot_git.path, "objects"), 0, &out->alternates);
    git_control_add_repository(reader, workdir, out->git_dir, &out->control);
    git_read_modules(reader, out->git_dir);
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

static void find_ignore_file(const struct host_env *host_env, const char *ignore,
                             struct git_repository *out) {
    /* Its text is copied into the sandbox, so the path must not go through a symlink that the program could
     * create. */
    struct resolved_path resolved = resolve_path(ignore);
    EACH (link, &resolved.links)
        if (path_within(link->path, host_env_project(host_env))) return;
    out->ignore_path = resolved.path;
    out->ignore = read_ignore_file(resolved.path, &out->ignore_problem);
}

static void inspect_user(struct git_reader *reader, struct git_repository *out) {
    const struct host_env *host_env = reader->host_env;
    const char *global = host_env_getenv(host_env, "GIT_CONFIG_GLOBAL"),
               *system = host_env_getenv(host_env, "GIT_CONFIG_SYSTEM"),
               *xdg = host_env_getenv(host_env, "XDG_CONFIG_HOME");
    const char *directory =
        host_env_path(host_env, host_env->cwd, xdg ? text_format("%s/git", xdg) : "~/.config/git");
    struct git_settings settings = {.of_user = true};
    if (!host_env_getenv(host_env, "GIT_CONFIG_NOSYSTEM"))
        git_read_settings(reader, host_env_path(host_env, host_env->cwd, system ? system : "/etc/gitconfig"),
                          &settings);
    if (directory && !global) git_read_settings(reader, path_join(directory, "config"), &settings);
    git_read_settings(reader, host_env_path(host_env, host_env->cwd, global ? global : "~/.gitconfig"),
                      &settings);
    git_control_add_user(reader, &settings, &out->control);

    struct buffer config = {0};
    EACH (entry, &settings.entries)
        if (words_find(copied_keys, entry->key) >= 0) buffer_printf(&config, "%s", git_config_format(entry));
    out->identity = config.data;
    out->user_settings = settings.entries;

    const char *ignore = git_config_get(&settings.entries, "core.excludesfile");
    ignore = ignore      ? host_env_path(host_env, host_env_project(host_env), ignore)
             : directory ? path_join(directory, "ignore")
                         : NULL;
    if (ignore) find_ignore_file(host_env, ignore, out);
}

struct git_repository git_inspect(const struct host_env *host_env) {
    struct git_reader reader = {host_env, .waits = true};
    struct git_repository found = {0};
    inspect_repository(&reader, &found);
    /* A pipeline often checks out several repositories, each with its token. Elsewhere the search would slow
     * every launch. */
    if (host_env_getenv(host_env, "CI") && !host_env_holds_a_home(host_env, host_env_project(host_env)))
        git_read_nested(&reader, host_env_project(host_env));
    found.configs_with_secrets = reader.with_secrets;
    found.included_configs = reader.included;
    inspect_user(&reader, &found);
    found.problem = reader.problem;
    return found;
}
