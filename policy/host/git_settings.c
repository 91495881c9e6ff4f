#include "policy/host/git_settings.h"

#include "base/fd.h"
#include "base/format/git_secrets.h"
#include "base/path.h"

#include <fnmatch.h>

/* The config files whose includes led to a file. */
struct inclusion {
    const char *real_path;
    const struct inclusion *outer;
};

void git_note_problem(struct git_reader *reader, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!reader->problem) reader->problem = text_vformat(format, args);
    va_end(args);
}

/* Empty if there is no such file. */
static const char *read_file(struct git_reader *reader, const char *path, bool may_be_unreadable) {
    struct buffer content = {0};
    if ((reader->waits ? file_read_after_lease : file_read)(path, MAX_GIT_FILE_BYTES, &content)) {
        if (strlen(buffer_text(&content)) < content.length)
            git_note_problem(reader, "%s holds a NUL byte; remove it", path);
        return buffer_text(&content);
    }
    if (errno == EFBIG)
        git_note_problem(reader, "%s is larger than %d MiB; shorten it", path, MAX_GIT_FILE_BYTES >> 20);
    else if (errno != ENOENT && errno != ENOTDIR && errno != EINVAL &&
             !(may_be_unreadable && errno == EACCES))
        git_note_problem(reader, "%s: %s; make it readable", path, strerror(errno));
    return "";
}

static bool condition_holds(const struct git_reader *reader, const char *condition, const char *file) {
    const char *exact = text_after(condition, "gitdir:"),
               *pattern = exact ? exact : text_after(condition, "gitdir/i:");
    if (!pattern || !reader->git_dir) return false;
    const char *tail = text_ends_with(pattern, "/") ? "/*" : "";
    if (text_after(pattern, "~/") && reader->host_env->real_home)
        pattern = path_join(reader->host_env->real_home, pattern + 2);
    else if (*pattern == '/' || text_after(pattern, "./"))
        pattern = path_join(path_parent(file), pattern);
    else
        pattern = text_format("*%s", path_clean(text_after(pattern, "**/") ? pattern + 2 : pattern));
    return fnmatch(text_format("%s%s", pattern, tail), reader->git_dir, exact ? 0 : FNM_CASEFOLD) == 0;
}

static void read_included(struct git_reader *reader, const char *file, const struct inclusion *outer,
                          bool applies, struct git_settings *out) {
    if (!file) return;
    const struct inclusion self = {outer ? resolve_path(file).path : file, outer};
    git_entries entries = {0};
    for (; outer; outer = outer->outer)
        if (text_equal(outer->real_path, self.real_path)) return;
    if (out->files.count == MAX_CONFIG_FILES) {
        git_note_problem(reader, "%s comes after %d other config files; merge some of those that %s includes",
                         file, MAX_CONFIG_FILES, self.outer ? self.outer->real_path : "git");
        return;
    }
    PUSH(&out->files, file);
    const char *text = read_file(reader, file, out->of_user);
    if (!out->of_user && git_secrets_present(text)) PUSH(&reader->with_secrets, file);
    if (!out->of_user && self.outer) PUSH(&reader->included, file);
    if (git_config_parse(text, &entries) == GIT_CONFIG_LONG_SECTION)
        git_note_problem(reader, "%s has a section name of more than %d bytes; shorten it", file,
                         MAX_GIT_SECTION_BYTES);
    EACH (entry, &entries) {
        const char *condition = git_config_subsection(entry->key, "includeif", "path");
        if (condition || text_equal(entry->key, "include.path"))
            read_included(reader, host_env_path(reader->host_env, path_parent(file), entry->value), &self,
                          applies && (!condition || condition_holds(reader, condition, file)), out);
        else if (applies)
            PUSH(&out->entries, *entry);
        PUSH(&out->all, *entry);
    }
}

void git_read_settings(struct git_reader *reader, const char *file, struct git_settings *out) {
    read_included(reader, file, NULL, true, out);
}

const char *git_follow_pointer(struct git_reader *reader, const char *directory, const char *name,
                               const char *prefix) {
    const char *text = read_file(reader, path_join(directory, name), true);
    const char *target = *text ? text_after(text, prefix) : NULL;
    return target ? resolve_path(path_join(directory, text_trim(target))).path : NULL;
}

const char *git_configured_worktree(struct git_reader *reader, const char *git_dir) {
    struct git_settings settings = {0};
    git_read_settings(reader, path_join(git_dir, "config"), &settings);
    const char *worktree = git_config_get(&settings.entries, "core.worktree");
    return worktree ? resolve_path(path_join(git_dir, worktree)).path : NULL;
}
