#include "base/os/resolved_path.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>

enum { MAX_LINKS = 40 };

static void copy_status(struct resolved_path *resolved, const struct stat *status) {
    resolved->mode = status->st_mode;
    resolved->device = status->st_dev;
    resolved->inode = status->st_ino;
}

/* Most paths hold no symlink, and then one lookup settles them. */
static bool resolve_at_once(const char *path, struct resolved_path *resolved) {
    if (path_has_dotdot(path) || path_within(path, "/proc")) return false;
    SCOPED_FD fd = fd_open_exact(AT_FDCWD, path);
    struct stat status;
    if (fd < 0 && errno == ENOENT)
        resolved->errnum = ENOENT;
    else if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISLNK(status.st_mode))
        copy_status(resolved, &status);
    else
        return false;
    resolved->path = path;
    return true;
}

static struct resolved_path stop_at(struct resolved_path resolved, const char *next, const char *rest,
                                    int errnum) {
    if (errnum == EACCES) resolved.blocked_at = resolved.path;
    resolved.path = path_clean(text_format("%s/%s", next, path_has_dotdot(rest) ? "" : rest));
    resolved.errnum = errnum;
    resolved.mode = errnum ? 0 : S_IFDIR;
    return resolved;
}

static struct resolved_path walk(const char *rest, bool follow_last) {
    struct resolved_path resolved = {.path = "/"};
    struct stat status;
    while (*rest) {
        rest += strspn(rest, "/");
        size_t length = strcspn(rest, "/");
        const char *name = text_slice(rest, length);
        const char *next =
            text_equal(name, "..") ? path_parent(resolved.path) : path_join(resolved.path, name);
        rest += length;
        if (text_equal(next, "/proc")) return stop_at(resolved, next, rest, 0);
        if (lstat(next, &status) < 0) return stop_at(resolved, next, rest, errno);
        if (!S_ISLNK(status.st_mode) || (!*rest && !follow_last)) {
            resolved.path = next;
            copy_status(&resolved, &status);
            continue;
        }
        char target[PATH_MAX];
        ssize_t size = readlink(next, target, sizeof target);
        if (size <= 0) return stop_at(resolved, next, rest, size ? errno : ENOENT);
        if (resolved.links.count == MAX_LINKS) return stop_at(resolved, next, rest, ELOOP);
        struct link link = {next, text_slice(target, (size_t)size)};
        PUSH(&resolved.links, link);
        if (*target == '/') resolved.path = "/";
        rest = text_format("%s%s", link.target, rest);
    }
    return resolved;
}

struct resolved_path resolve_path(const char *absolute) {
    struct resolved_path resolved = {0};
    const char *path = path_clean(absolute);
    return resolve_at_once(path, &resolved) ? resolved : walk(path, true);
}

struct resolved_path resolve_path_in(int fd, const char *directory, const char *relative) {
    struct resolved_path resolved = {.path = path_join(directory, relative)};
    struct stat status;
    size_t first = strcspn(relative, "/");
    resolved.errnum = fstatat(fd, text_slice(relative, first), &status, AT_SYMLINK_NOFOLLOW) < 0 ? errno : 0;
    if (resolved.errnum == ENOENT) return resolved;
    if (resolved.errnum || relative[first]) return resolve_path(resolved.path);
    if (S_ISLNK(status.st_mode)) return walk(resolved.path, true);
    copy_status(&resolved, &status);
    return resolved;
}

struct resolved_path resolve_path_parent(const char *absolute) {
    return walk(path_clean(absolute), false);
}
