#include "policy/host/git_control.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/host/git_commands.h"

struct repository {
    const char *common, *git_dir, *worktree;
    unsigned depth; /* of submodules */
};

static strings list_directory(struct git_reader *reader, const char *directory, const char *cure) {
    strings names = {0};
    if (directory_names(directory, MAX_GIT_DIRECTORIES, &names)) return names;
    if (errno == EFBIG)
        git_note_problem(reader, "%s has more than %d entries; %s", directory, MAX_GIT_DIRECTORIES, cure);
    else if (errno != ENOENT && errno != ENOTDIR)
        git_note_problem(reader, "%s: %s; make it readable", directory, strerror(errno));
    return (strings){0};
}

/* A hook is often a symlink or a hard link to a script in the project. */
static void add_linked_hooks(struct git_reader *reader, const char *directory, struct git_control *out) {
    const strings names = list_directory(reader, directory, "keep only hooks there");
    EACH (name, &names) {
        const char *hook = path_join(directory, *name);
        struct stat status;
        if (text_ends_with(*name, ".sample") || lstat(hook, &status) < 0) continue;
        if (S_ISLNK(status.st_mode) || (S_ISREG(status.st_mode) && status.st_nlink > 1))
            PUSH(&out->protected, hook);
    }
}

/* Hooks can also lie at the top of the work tree, which cannot be protected whole. From githooks(5). */
static void add_hooks_by_name(const char *directory, strings *out) {
    const strings names = text_split(
        "applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist p4-pre-submit "
        "p4-prepare-changelist post-applypatch post-checkout post-commit post-index-change post-merge "
        "post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit "
        "pre-push pre-rebase pre-receive prepare-commit-msg proc-receive push-to-checkout "
        "reference-transaction sendemail-validate update",
        ' ');
    EACH (name, &names) PUSH(out, text_format("%s/%s", directory, *name));
}

/* `base` is the directory in which git runs them. */
static void add_hooks(struct git_reader *reader, const char *base, const char *value,
                      struct git_control *out) {
    const char *hooks = *value ? host_env_path(reader->host_env, base, value) : NULL;
    if (!hooks || path_within(hooks, "/dev") || strings_contain(&out->fixed, hooks)) return;
    if (path_within(base, resolve_path(hooks).path)) {
        add_hooks_by_name(hooks, &out->protected);
        return;
    }
    PUSH(&out->protected, hooks);
    add_linked_hooks(reader, hooks, out);
}

static void add_script(struct git_reader *reader, const char *base, const char *script,
                       struct git_control *out) {
    const char *path = host_env_path(reader->host_env, base, script);
    if (path && !path_within(path, "/dev") && !S_ISDIR(resolve_path(path).mode)) PUSH(&out->protected, path);
}

static void add_commands(struct git_reader *reader, const char *base, const git_entries *entries,
                         struct git_control *out) {
    EACH (entry, entries) {
        const strings scripts = git_command_scripts(entry);
        EACH (script, &scripts) add_script(reader, base, *script, out);
        if (text_equal(entry->key, "core.hookspath")) add_hooks(reader, base, entry->value, out);
        const char *template =
            text_equal(entry->key, "init.templatedir") && strchr("/~", *entry->value) && *entry->value
                ? host_env_path(reader->host_env, base, entry->value)
                : NULL;
        if (template) PUSH(&out->protected, template);
    }
}

/* A push to a local path runs the hooks that are there. */
static void add_local_remotes(const char *base, const git_entries *entries, struct git_control *out) {
    EACH (entry, entries) {
        bool is_url = git_config_subsection(entry->key, "remote", "url") ||
                      git_config_subsection(entry->key, "remote", "pushurl");
        const char *path = is_url ? git_url_path(entry->value) : NULL;
        if (path) PUSH(&out->targets, path_join(base, path));
    }
}

static void add_config(struct git_reader *reader, const char *file, struct git_settings *settings,
                       struct git_control *out) {
    size_t first = settings->files.count;
    git_read_settings(reader, file, settings);
    PUSH(&out->fixed, file);
    for (size_t i = first + 1; i < settings->files.count; i++)
        if (!strings_contain(&out->fixed, settings->files.items[i]))
            PUSH(&out->protected, settings->files.items[i]);
}

/* A file with a fixed name is held by that name. If it is a symlink, so is what it leads to. */
static void add_if_symlink(const char *path, struct git_control *out) {
    if (readlink(path, &(char){0}, 1) == 1) PUSH(&out->protected, path);
}

static void add_repository(struct git_reader *reader, const struct repository *repository,
                           struct git_control *out);

static void add_submodules(struct git_reader *reader, const struct repository *parent,
                           const git_entries *entries, struct git_control *out) {
    EACH (entry, entries) {
        const char *name = git_config_subsection(entry->key, "submodule", "url");
        if (!name) continue;
        if (parent->depth == MAX_SUBMODULE_DEPTH || ++out->repositories > MAX_GIT_DIRECTORIES) {
            git_note_problem(
                reader, "%s has submodules beyond %d in all, or %d deep; run git submodule deinit on some",
                parent->common, MAX_GIT_DIRECTORIES, MAX_SUBMODULE_DEPTH);
            return;
        }
        const char *module = path_clean(text_format("%s/modules/%s", parent->git_dir, name));
        const char *checkout = git_configured_worktree(reader, module);
        if (checkout) PUSH(&out->pointers, path_join(checkout, ".git"));
        add_repository(reader, &(struct repository){module, module, checkout, parent->depth + 1}, out);
    }
}

/* Relative paths are taken from the work tree, and from the git directory for the hooks of a push. */
static void add_checkout(struct git_reader *reader, const struct repository *repository,
                         struct git_settings settings, struct git_control *out) {
    settings.all.capacity = settings.all.count;
    settings.files.capacity = settings.files.count;
    settings.entries = (git_entries){0};
    add_config(reader, path_join(repository->git_dir, "config.worktree"), &settings, out);
    add_commands(reader, repository->git_dir, &settings.all, out);
    if (repository->worktree) add_commands(reader, repository->worktree, &settings.all, out);
    add_local_remotes(repository->worktree ? repository->worktree : repository->git_dir, &settings.all, out);
    if (!repository->worktree || text_equal(repository->git_dir, path_join(repository->worktree, ".git")))
        return;
    PUSH(&out->targets, repository->git_dir);
    PUSH(&out->targets, repository->worktree);
}

static void add_worktrees(struct git_reader *reader, const struct repository *repository,
                          const struct git_settings *settings, struct git_control *out) {
    const char *parent = path_join(repository->common, "worktrees");
    const strings names = list_directory(reader, parent, "run git worktree prune");
    PUSH(&out->worktree_lists, parent);
    EACH (name, &names) {
        const char *record = path_join(parent, *name),
                   *pointer = git_follow_pointer(reader, record, "gitdir", "");
        PUSH(&out->pointers, path_join(record, "commondir"));
        PUSH(&out->pointers, path_join(record, "gitdir"));
        PUSH(&out->worktrees, (struct linked_worktree){record, pointer});
        if (!pointer || !text_equal(path_name(pointer), ".git") || text_equal(record, repository->git_dir))
            continue;
        PUSH(&out->pointers, pointer);
        add_checkout(reader, &(struct repository){repository->common, record, path_parent(pointer), 0},
                     *settings, out);
    }
}

static void add_repository(struct git_reader *reader, const struct repository *repository,
                           struct git_control *out) {
    const char *config = path_join(repository->common, "config"),
               *hooks = path_join(repository->common, "hooks");
    struct git_settings settings = {0};
    PUSH(&out->fixed, hooks);
    add_config(reader, config, &settings, out);
    add_if_symlink(config, out);
    add_if_symlink(hooks, out);
    add_linked_hooks(reader, hooks, out);
    add_checkout(reader, repository, settings, out);
    add_worktrees(reader, repository, &settings, out);
    add_submodules(reader, repository, &settings.all, out);
}

/* `git worktree add` writes commondir last. */
const char *git_common_directory(struct git_reader *reader, const char *git_dir) {
    const char *named = git_follow_pointer(reader, git_dir, "commondir", ""), *parent = path_parent(git_dir);
    if (named) return named;
    bool is_unfinished_record =
        text_equal(path_name(parent), "worktrees") && access(path_join(git_dir, "objects"), F_OK) < 0;
    return is_unfinished_record ? path_parent(parent) : git_dir;
}

void git_control_add_repository(struct git_reader *reader, const char *worktree, const char *git_dir,
                                struct git_control *out) {
    add_repository(reader, &(struct repository){git_common_directory(reader, git_dir), git_dir, worktree, 0},
                   out);
}

void git_control_add_directory(struct git_reader *reader, const char *directory, struct git_control *out) {
    const struct resolved_path dot_git = resolve_path(path_join(directory, ".git"));
    const char *git_dir = S_ISREG(dot_git.mode)   ? git_follow_pointer(reader, directory, ".git", "gitdir:")
                          : S_ISDIR(dot_git.mode) ? dot_git.path
                                                  : NULL;
    if (git_dir) git_control_add_repository(reader, directory, git_dir, out);
    if (text_equal(path_name(directory), ".git"))
        git_control_add_repository(reader, path_parent(directory), directory, out);
    else if (access(path_join(directory, "HEAD"), F_OK) == 0)
        git_control_add_repository(reader, git_configured_worktree(reader, directory), directory, out);
}

static void add_relative(const char *path, bool holds_hooks, struct git_control *out) {
    if (!*path || *path == '/' || text_after(path, "~/")) return;
    const char *clean = path_clean(text_format("/%s", path));
    while (text_after(clean, "/../")) clean += 3;
    if (clean[1] && !path_has_dotdot(clean))
        PUSH(&out->relative, clean + 1);
    else if (holds_hooks)
        add_hooks_by_name(".", &out->relative);
}

void git_control_add_user(struct git_reader *reader, const struct git_settings *settings,
                          struct git_control *out) {
    EACH (file, &settings->files)
        if (!path_within(*file, "/dev")) PUSH(&out->protected, *file);
    add_commands(reader, host_env_project(reader->host_env), &settings->all, out);
    EACH (entry, &settings->all) {
        const strings scripts = git_command_scripts(entry);
        EACH (script, &scripts)
            if (strpbrk(*script, "./")) add_relative(*script, false, out);
        if (text_equal(entry->key, "core.hookspath")) add_relative(entry->value, true, out);
    }
}
