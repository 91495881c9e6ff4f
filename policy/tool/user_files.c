#include "policy/tool/user_files.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/host/system_directories.h"

#include "policy/tool/redact.h"
#include "policy/tool/settings_file.h"

#include <fcntl.h>
#include <fnmatch.h>

struct walk {
    const struct sources *sources;
    struct tool_copies *out;
    const char *top; /* the real path of the entry of `user_files` that is being walked */
    size_t bytes;
    bool failed;
    strings left_out, redacted;
};

static void add(struct walk *walk, const char *name, const char *real, unsigned depth);

static void fail(struct walk *walk, const char *real, const char *problem) {
    walk->failed = true;
    diagnose_error(walk->sources->found, NULL, "cannot copy %s for %s: %s; to do without, add --deny %s",
                   real, walk->sources->tool->name, problem, text_for_shell(walk->top));
}

/* One that is not followed stays a symlink, and so shows only what the sandbox may read anyway. */
static void add_link(struct walk *walk, const char *name, const char *path, unsigned depth) {
    const struct resolved_path target = resolve_path(path);
    if (!target.mode || !target.links.count) return;
    const char *text = target.links.items[0].target;
    bool stays_within = *text != '/' && path_within(target.path, walk->top);
    if (stays_within || path_is_system(target.path)) {
        PUSH(&walk->out->entries, (struct tool_copy){name, S_IFLNK, stays_within ? text : target.path, NULL});
    } else if (!sources_suspect_link(walk->sources, &target) && !path_within(path, target.path)) {
        add(walk, name, target.path, depth + 1);
    } else {
        if (spec_access(&walk->sources->spec->files, target.path) < ACCESS_READ) PUSH(&walk->left_out, path);
        PUSH(&walk->out->entries, (struct tool_copy){name, S_IFLNK, target.path, NULL});
    }
}

static void add_directory(struct walk *walk, const char *name, const char *real, unsigned depth) {
    strings names = {0};
    PUSH(&walk->out->entries, (struct tool_copy){name, S_IFDIR, NULL, NULL});
    if (!directory_names(real, MAX_USER_FILES, &names)) fail(walk, real, strerror(errno));
    /* A clone's config may hold a token. */
    EACH (entry, &names)
        if (!text_equal(*entry, ".git"))
            add(walk, text_format("%s/%s", name, *entry), path_join(real, *entry), depth + 1);
}

static bool is_secret_file(const char *name) {
    return fnmatch("@(*.env|.env.!(example|sample|template)|.envrc|.npmrc|.netrc|.pypirc|.git-credentials|"
                   "?(.)mcp.json|*.@(p12|pfx)|?(.)@(credentials|token|secret|secrets)?(.json|.txt|.y?(a)ml|."
                   "toml))",
                   name, FNM_EXTMATCH) == 0;
}

/* NULL if the file can be copied as it is. */
static const char *redacted_text(const char *real) {
    ARENA_SCOPE;
    SCOPED_FD file = sources_open(AT_FDCWD, real);
    struct buffer content = {0};
    if (file < 0 || !fd_read_all(file, MAX_USER_FILE_BYTES, &content) ||
        strlen(buffer_text(&content)) < content.length)
        return NULL;
    const char *text = redact_secrets(buffer_text(&content));
    ARENA_USE(callers_arena);
    return text ? text_format("%s", text) : NULL;
}

static void add_file(struct walk *walk, const char *name, const char *real, mode_t mode) {
    const char *content = redacted_text(real);
    if (content) PUSH(&walk->redacted, real);
    PUSH(&walk->out->entries, (struct tool_copy){name, mode, real, content});
}

static void add(struct walk *walk, const char *name, const char *real, unsigned depth) {
    struct stat status;
    if (walk->failed || spec_denies(&walk->sources->spec->files, real) || lstat(real, &status) < 0) return;
    if (sources_is_credential(walk->sources, real) ||
        (!S_ISDIR(status.st_mode) && is_secret_file(path_name(real)))) {
        PUSH(&walk->left_out, real);
        return;
    }
    walk->bytes += S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (walk->out->entries.count >= MAX_USER_FILES || walk->bytes > MAX_USER_FILE_BYTES ||
        depth > MAX_USER_FILE_DEPTH)
        fail(walk, real,
             text_format("the limit is %d files, %d MiB and %d levels", MAX_USER_FILES,
                         MAX_USER_FILE_BYTES >> 20, MAX_USER_FILE_DEPTH));
    else if (S_ISLNK(status.st_mode))
        add_link(walk, name, real, depth);
    else if (S_ISDIR(status.st_mode))
        add_directory(walk, name, real, depth);
    else if (S_ISREG(status.st_mode))
        add_file(walk, name, real, status.st_mode);
}

static void add_top(struct walk *walk, const char *path) {
    const char *name = tool_state_name(walk->sources->tool, path);
    size_t before = walk->out->entries.count;
    struct resolved_path source;
    if (strings_contain(&walk->out->read_only, name) ||
        !sources_resolve(walk->sources, sources_path(walk->sources, path), &source))
        return;
    walk->top = source.path;
    /* The record of what was copied is JSON. */
    if (name[text_utf8_span(name)])
        fail(walk, source.path, "its name is not UTF-8");
    else if (host_env_holds_a_home(walk->sources->host_env, source.path))
        PUSH(&walk->left_out, source.path);
    else
        add(walk, name, source.path, 0);
    if (walk->out->entries.count > before) PUSH(&walk->out->read_only, name);
}

void user_files_plan(const struct sources *sources, struct tool_copies *out) {
    struct walk walk = {.sources = sources, .out = out};
    EACH (pattern, &sources->tool->user_files) {
        const strings paths = sources_expand(sources, *pattern);
        EACH (path, &paths) add_top(&walk, *path);
    }
    if (walk.redacted.count)
        sources_warn(sources,
                     "%s gets %s in place of what looks like a secret in %s; have the file read a variable, "
                     "and pass that with --credential NAME@HOST",
                     sources->tool->name, REDACTED, strings_join(&walk.redacted, ", "));
    if (walk.left_out.count)
        sources_warn(sources, "%s runs without what may be a secret, or a symlink to something private: %s",
                     sources->tool->name, strings_join(&walk.left_out, ", "));
}
