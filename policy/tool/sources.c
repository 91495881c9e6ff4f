#include "policy/tool/sources.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/rules.h"
#include "policy/tool/settings_file.h"

#include <fcntl.h>
#include <fnmatch.h>

const char *sources_moved_to(const struct sources *sources, const char *path) {
    const struct tool *tool = sources->tool;
    const char *moved = tool->state_env ? host_env_getenv(sources->host_env, tool->state_env) : NULL;
    if (!moved || tool_state_holding(tool, path) != tool->state.items[0]) return NULL;
    return host_env_path(sources->host_env, sources->host_env->cwd, moved);
}

const char *sources_path(const struct sources *sources, const char *path) {
    const char *moved = sources_moved_to(sources, path);
    return moved ? path_clean(text_format("%s%s", moved, path + strlen(sources->tool->state.items[0])))
                 : path_join(sources->host_env->real_home, path);
}

strings sources_expand(const struct sources *sources, const char *pattern) {
    const char *directory = path_parent(text_format("/%s", pattern)) + 1, *last = path_name(pattern);
    strings names = {0}, paths = {0};
    if (!strchr(last, '*')) {
        PUSH(&paths, pattern);
        return paths;
    }
    if (!directory_names(sources_path(sources, directory), MAX_LIST_ENTRIES, &names) && errno != ENOENT &&
        errno != ENOTDIR)
        diagnose_error(sources->found, NULL, "cannot list %s, which %s reads: %s",
                       sources_path(sources, directory), sources->tool->name, strerror(errno));
    EACH (name, &names)
        if (fnmatch(last, *name, FNM_PERIOD) == 0) PUSH(&paths, text_format("%s/%s", directory, *name));
    return paths;
}

/* No run is granted a home by default, so a link in one of the tool's own directories there is the user's.
 * Any other directory of theirs may have been a project. */
static bool is_trusted(const struct sources *sources, const char *link) {
    const struct tool *tool = sources->tool;
    struct stat status;
    if (spec_access(&sources->spec->files, link) == ACCESS_WRITE || lstat(link, &status) < 0) return false;
    if (status.st_uid != sources->spec->invocation.account.uid && status.st_uid != geteuid()) return true;
    EACH (directory, &tool->state) {
        const char *own = sources_path(sources, *directory);
        if (path_within(link, own) || path_within(own, link)) return true;
    }
    return text_equal(path_parent(link), sources->host_env->real_home);
}

const struct link *sources_suspect_link(const struct sources *sources, const struct resolved_path *resolved) {
    EACH (link, &resolved->links)
        if (!is_trusted(sources, link->path)) return link;
    return NULL;
}

/* One of the tool's own directories may be listed as a credential store for the sake of its login. */
bool sources_is_credential(const struct sources *sources, const char *real) {
    const struct rule *store = rules_holding(&sources->spec->files.credential_paths, real);
    if (!store || spec_access(&sources->spec->files, real) != ACCESS_DENIED) return false;
    EACH (directory, &sources->tool->state)
        if (text_equal(store->text, resolve_path(sources_path(sources, *directory)).path)) return false;
    return true;
}

bool sources_resolve(const struct sources *sources, const char *path, struct resolved_path *out) {
    const struct file_spec *files = &sources->spec->files;
    *out = resolve_path(path);
    if (spec_denies(files, out->path) || out->errnum == ENOENT || out->errnum == ENOTDIR) return false;
    const struct link *suspect = sources_suspect_link(sources, out);
    if (!out->mode)
        diagnose_error(sources->found, NULL,
                       "cannot read %s, which %s reads: %s; correct that, or add --deny %s", path,
                       sources->tool->name, strerror(out->errnum), text_for_shell(path));
    else if (suspect && spec_access(files, out->path) < ACCESS_READ)
        diagnose_error(
            sources->found, NULL,
            "%s is a symlink that a job could have made, so it is not followed for %s; remove it, or if you "
            "mean it, add --read %s",
            suspect->path, sources->tool->name, text_for_shell(out->path));
    else
        return true;
    return false;
}

int sources_open(int directory, const char *path) {
    const char *slash = strrchr(path, '/');
    SCOPED_FD parent = fd_open_exact(directory, slash ? text_slice(path, (size_t)(slash + 1 - path)) : ".");
    if (parent < 0) return -1;
    SCOPED_FD file =
        openat(parent, slash ? slash + 1 : path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0) return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? fd_take(&file) : -1;
}

const char *sources_text(int directory, const char *path, struct error *err) {
    SCOPED_FD file = sources_open(directory, path);
    struct buffer content = {0};
    if (file < 0 || !fd_read_all(file, MAX_SETTINGS_BYTES, &content)) {
        error_set(err, errno, "it cannot be read as a file of at most %d MiB", MAX_SETTINGS_BYTES >> 20);
        return NULL;
    }
    const char *text = text_from_utf8(buffer_text(&content), content.length);
    if (!text) error_set(err, 0, NOT_UTF8);
    return text;
}

void sources_warn(const struct sources *sources, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = text_vformat(format, args);
    va_end(args);
    PUSH(&sources->spec->warnings, text);
    notes_add(&sources->spec->gaps, DOMAIN_READ, "%s", text);
}
