#include "backends/linux/file_mediator/git/content.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/case_folding.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/discovery.h"
#include "backends/linux/file_mediator/git/config_keys.h"
#include "backends/linux/file_mediator/git/draft.h"
#include "backends/linux/file_mediator/git/index.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/format/url.h"
#include "base/os/resolved_path.h"
#include "base/path.h"

#include <fcntl.h>

enum { MAX_CHANGED_PATHS = 1024 };

const char *git_content_read(int fd, enum git_file_kind kind, struct bytes *out) {
    struct stat status;
    off_t limit = kind == GIT_FILE_INDEX  ? MAX_INDEX_BYTES
                  : kind == GIT_FILE_TODO ? MAX_GIT_FILE_BYTES << 6
                                          : MAX_GIT_FILE_BYTES;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) return "it is not a regular file";
    if (status.st_size > limit) return text_format("it is larger than %jd MiB", (intmax_t)limit >> 20);
    char *data = arena_alloc((size_t)status.st_size + 1, 1);
    ssize_t got = pread(fd, data, (size_t)status.st_size, 0);
    *out = (struct bytes){data, got < 0 ? 0 : (size_t)got};
    return got == status.st_size
               ? NULL
               : text_format("it cannot be read whole: %s", strerror(got < 0 ? errno : EIO));
}

const char *git_content_read_path(const char *path, enum git_file_kind kind, struct bytes *out) {
    SCOPED_FD fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    *out = (struct bytes){"", 0};
    if (fd < 0 && errno == EAGAIN) return git_content_read(drafts_real_file(path), kind, out);
    if (fd < 0) return errno == ENOENT ? NULL : text_format("it cannot be read: %s", strerror(errno));
    return git_content_read(fd, kind, out);
}

/* Git reads the format from that one file, and follows no include for it. */
size_t git_hash_bytes(const char *git_dir, const struct assumption *assumption) {
    struct bytes text;
    git_entries entries = {0};
    const char *common = git_common_of_record(git_dir, assumption);
    if (common && access(assumption_current_path(assumption, path_join(git_dir, "commondir")), F_OK) == 0)
        git_dir = common;
    if (git_content_read_path(assumption_current_path(assumption, path_join(git_dir, "config")),
                              GIT_FILE_CONFIG, &text))
        return SHA1_BYTES;
    const char *format =
        git_config_parse(text.data, &entries) ? NULL : git_config_get(&entries, "extensions.objectformat");
    return format && text_equal(format, "sha256") ? SHA256_BYTES : SHA1_BYTES;
}

/* Among refs, a directory is not guarded by its HEAD alone. */
static bool has_refs_component(const char *path) {
    const char *top = area_guarded_top(path),
               *rest = top ? fold_case(text_format("%s/", path + strlen(top))) : "";
    return strstr(rest, "/refs/") || strstr(rest, "/logs/");
}

/* Where `written` leads on the host, from `base`; or NULL if the program could make git find a repository of
 * its own making there. `base` is real, but does not exist yet if its directory is being renamed. */
static const char *locate(const struct content *content, const char *base, const char *written) {
    const char *rest = path_clean(text_format("/%s", written));
    if (*written == '/') base = "/";
    for (; *written != '/' && path_within(rest, "/.."); rest += strlen("/..")) base = path_parent(base);
    if (path_has_dotdot(rest) || strlen(base) + strlen(written) >= PATH_MAX - 1) return NULL;
    const char *path = path_clean(text_format("%s/%s", base, rest));
    const struct guard_reply *reply = client_ask(client_request(REQUEST_LOCATE, path, content->path), NULL);
    if (reply->errnum || has_refs_component(reply->text)) return NULL;
    if (!(area_of(reply->text) & RULE_GUARDED)) return reply->text;
    /* Git also tries the path with .git added. */
    const char *const paths[] = {reply->text, text_format("%s.git", reply->text)};
    for (size_t i = 0; i < COUNT(paths); i++) {
        const struct guard_rule rule = {GUARD_NO_SYMLINK, content->judgement->rule->origin,
                                        .pattern.base = paths[i]};
        const struct resolved_path now = resolve_path(assumption_current_path(content->assumption, paths[i]));
        if (now.links.count || !judge_add_rule(&rule)) return NULL;
    }
    return reply->text;
}

/* The same, if that lies in a guarded directory and is not itself protected. */
static const char *locate_guarded(const struct content *content, const char *base, const char *written) {
    const char *path = locate(content, base, written);
    if (!path || !(area_of(path) & RULE_GUARDED)) return NULL;
    return judge_change((struct change){CHANGE_CONTENT, path, S_IFDIR, NULL, content->assumption}).verdict
               ? NULL
               : path;
}

/* Git drops the line ends after a path, and nothing else. NULL unless that leaves one line. */
static const char *only_line(const char *text) {
    size_t length = strcspn(text, "\r\n");
    return length && !text[length + strspn(text + length, "\r\n")] ? text_slice(text, length) : NULL;
}

static const char *git_dir_of_pointer(const struct content *content, const char *worktree, const char *text) {
    const char *line = only_line(text), *written = line ? text_after(line, "gitdir: ") : NULL;
    return written && *written ? locate_guarded(content, worktree, written) : NULL;
}

/* A repository's config can name scripts in its work tree, so that must not hold any yet. */
static const char *pointer_problem(const struct content *content) {
    const char *worktree = content->judgement->git.git_dir,
               *git_dir = git_dir_of_pointer(content, worktree, content->after.data);
    if (!git_dir) return "it has to be one line that names a git directory in a writable grant";
    const char *problem = discovery_visit(git_dir);
    if (problem) return problem;
    const struct repository_rules found = client_repository(
        REQUEST_POINTED_AT, assumption_current_path(content->assumption, worktree), git_dir);
    EACH (rule, &found.rules) {
        const char *path = rule->pattern.base;
        struct stat status;
        if (rule->kind >= GUARD_PROTECT && area_of(path) & RULE_GUARDED && lstat(path, &status) == 0 &&
            judge_change((struct change){CHANGE_CONTENT, path, status.st_mode & S_IFMT, NULL, NULL}).verdict <
                VERDICT_PROTECTED)
            return text_format("git would then run %s, which is not protected", path);
    }
    return discovery_add_rules(&found);
}

static bool url_is_safe(const struct content *content, const char *url) {
    const char *git_dir = content->judgement->git.git_dir, *path = git_url_path(url);
    if (!git_url_is_plain(url)) return false;
    if (!path || text_equal(path, ".")) return true;
    /* A relative path is taken from the top of the work tree, or from a bare repository itself. */
    if (*path != '/' && path_is_named(git_dir, ".git")) return locate(content, path_parent(git_dir), path);
    return (*path == '/' || !strchr(path, '/')) && locate(content, git_dir, path);
}

/* As a submodule's is: a directory whose .git file leads back here. */
static bool worktree_is_safe(const struct content *content, const char *written) {
    const char *git_dir = content->judgement->git.git_dir,
               *worktree = locate_guarded(content, git_dir, written);
    struct bytes pointer;
    if (!worktree || !git_allows_symlink(path_join(worktree, ".git"), NULL, content->assumption))
        return false;
    if (git_content_read_path(assumption_current_path(content->assumption, path_join(worktree, ".git")),
                              GIT_FILE_POINTER, &pointer))
        return false;
    const char *back = git_dir_of_pointer(content, worktree, pointer.data);
    return back && text_equal(back, git_dir);
}

static bool value_is_safe(const struct content *content, enum git_key_kind kind,
                          const struct git_entry *entry) {
    /* A remote that has no URL is looked for under its name. */
    const char *remote = text_after(entry->key, "remote."), *end = remote ? strrchr(remote, '.') : NULL;
    const char *name = end ? text_slice(remote, (size_t)(end - remote)) : NULL;
    if (name && (!git_url_is_plain(name) || strchr("/.", *name) || strstr(name, "/.."))) return false;
    if (kind == GIT_KEY_URL) return url_is_safe(content, entry->value);
    if (kind == GIT_KEY_WORKTREE) return worktree_is_safe(content, entry->value);
    return kind != GIT_KEY_UPDATE_MODE || git_update_mode_is_plain(entry->value);
}

static int compare_entries(const void *left, const void *right) {
    const struct git_entry *a = left, *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : strcmp(a->value, b->value);
}

static git_entries unlisted_entries(const git_entries *entries) {
    git_entries unlisted = {0};
    EACH (entry, entries) {
        enum git_key_kind kind = GIT_KEY_UNLISTED;
        {
            ARENA_SCOPE;
            kind = git_key_kind(entry->key);
        }
        if (!kind) PUSH(&unlisted, *entry);
    }
    return unlisted;
}

/* Their order counts too, since the last value of a key wins. */
static const char *first_unlisted_change(const git_entries *before, const git_entries *after) {
    const git_entries was = unlisted_entries(before), now = unlisted_entries(after);
    for (size_t i = 0; i < was.count || i < now.count; i++)
        if (i == was.count || i == now.count || compare_entries(&was.items[i], &now.items[i]))
            return (i == now.count || (i < was.count && now.count < was.count) ? was : now).items[i].key;
    return NULL;
}

/* A refusal is printed and recorded. */
static const char *without_login(const char *key) {
    const char *shown = url_without_login(key);
    return shown ? shown : "a key that holds a token";
}

static const char *unsafe_value(enum git_key_kind kind, const struct git_entry *entry) {
    bool is_path = kind == GIT_KEY_URL && git_url_is_plain(entry->value) && git_url_path(entry->value);
    return text_format("that value of %.200s could make git run a program, or write elsewhere%s",
                       without_login(entry->key),
                       is_path ? "; name the real path of a repository in a grant" : "");
}

static const char *config_problem(const struct content *content) {
    git_entries before = {0}, after = {0};
    size_t changed_paths = 0;
    if (git_config_parse(content->before.data, &before) ||
        strlen(content->before.data) < content->before.length)
        return "the host's version is not well-formed git config";
    if (git_config_parse(content->after.data, &after)) return "it would not be well-formed git config";
    /* With no rule, the file is checked only so that it keeps its secrets. */
    if (!content->judgement->rule) return NULL;
    const char *key = first_unlisted_change(&before, &after);
    if (key) return text_format("%.200s is not among the keys that a job may change", without_login(key));
    SORT(&before, compare_entries);
    EACH (entry, &after) {
        if (before.count && bsearch(entry, before.items, before.count, sizeof *entry, compare_entries))
            continue;
        enum git_key_kind kind = git_key_kind(entry->key);
        if (kind > GIT_KEY_LISTED && ++changed_paths > MAX_CHANGED_PATHS)
            return text_format("it adds more than %d URLs", MAX_CHANGED_PATHS);
        if (!value_is_safe(content, kind, entry)) return unsafe_value(kind, entry);
    }
    return NULL;
}

static strings exec_lines(const char *text) {
    strings lines = text_split(text, '\n'), found = {0};
    EACH (line, &lines) {
        const char *command = *line + strspn(*line, " \t\r");
        if (text_after(command, "exec") || (*command == 'x' && strchr(" \t\r", command[1])))
            PUSH(&found, command);
    }
    strings_sort_unique(&found);
    return found;
}

/* Those that the host put there may stay. */
static const char *todo_problem(const struct content *content) {
    const strings before = exec_lines(content->before.data), after = exec_lines(content->after.data);
    EACH (line, &after)
        if (!strings_contain(&before, *line)) return "the host's git would run its exec lines";
    return NULL;
}

static const char *strategy_problem(const char *name) {
    return name && git_strategy_is_plain(name)
               ? NULL
               : "git would run a merge strategy that it does not have built in";
}

static const char *sequencer_problem(const struct content *content) {
    git_entries entries = {0};
    if (git_config_parse(content->after.data, &entries)) return "it would not be well-formed git config";
    EACH (entry, &entries)
        if (text_equal(entry->key, "options.strategy") && strategy_problem(entry->value))
            return strategy_problem(entry->value);
    return NULL;
}

/* A fetch runs git in each of those repositories, with its config. */
static const char *alternates_problem(const struct content *content) {
    const strings before = text_split(content->before.data, '\n'),
                  after = text_split(content->after.data, '\n');
    if (after.count > MAX_CHANGED_PATHS) return text_format("it has more than %d lines", MAX_CHANGED_PATHS);
    EACH (line, &after)
        if (**line != '#' && !strings_contain(&before, *line) &&
            (**line == '"' || !locate(content, path_parent(path_parent(content->path)), *line)))
            return text_format("git would read config from beside %.200s", *line);
    return NULL;
}

static const char *index_problem(const struct content *content) {
    const char *id = strchr(path_name(content->path), '.');
    size_t hash_bytes = !id ? git_hash_bytes(content->judgement->git.git_dir, content->assumption)
                        : strlen(id + 1) / 2 >= SHA256_BYTES ? SHA256_BYTES
                                                             : SHA1_BYTES;
    return git_index_problem(content->after, hash_bytes);
}

const char *git_content_problem(const struct content *content) {
    const struct git_file *file = &content->judgement->git;
    const char *text = content->after.data;
    if (file->kind == GIT_FILE_INDEX) return index_problem(content);
    if (content->after.length && content->before.length == content->after.length &&
        memcmp(content->before.data, text, content->after.length) == 0)
        return NULL;
    if (strlen(text) < content->after.length) return "it would hold a NUL byte";
    const char *line = only_line(text);
    switch (file->kind) {
    case GIT_FILE_CONFIG: return config_problem(content);
    case GIT_FILE_POINTER: return *text || content->before.length ? pointer_problem(content) : NULL;
    case GIT_FILE_COMMONDIR:
        return line && text_equal(line, "../..") && git_common_of_record(file->git_dir, content->assumption)
                   ? NULL
                   : "git would read config from where it leads";
    case GIT_FILE_BACK_POINTER:
        return line && text_ends_with(line, "/.git") ? NULL : "it has to be one line that names a .git file";
    case GIT_FILE_ALTERNATES: return alternates_problem(content);
    case GIT_FILE_TODO: return todo_problem(content);
    case GIT_FILE_STRATEGY: return strategy_problem(line);
    case GIT_FILE_SEQUENCER_OPTIONS: return sequencer_problem(content);
    default: return "git would act on it";
    }
}
