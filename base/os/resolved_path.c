#include "base/os/resolved_path.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>

enum { MAX_LINKS = 40 };

static void describe(struct resolved_path *place, const struct stat *status) {
    place->mode = status->st_mode;
    place->device = status->st_dev;
    place->inode = status->st_ino;
}

/* Most paths hold no symlink, and then one lookup settles them. */
static bool resolve_at_once(const char *path, struct resolved_path *place) {
    if (path_has_dotdot(path) || path_within(path, "/proc")) return false;
    SCOPED_FD fd = fd_open_exact(AT_FDCWD, path);
    struct stat status;
    if (fd < 0 && errno == ENOENT)
        place->errnum = ENOENT;
    else if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISLNK(status.st_mode))
        describe(place, &status);
    else
        return false;
    place->path = path;
    return true;
}

static struct resolved_path stop_at(struct resolved_path place, const char *next, const char *rest,
                                    int errnum) {
    if (errnum == EACCES) place.blocked_at = place.path;
    place.path = path_clean(text_format("%s/%s", next, path_has_dotdot(rest) ? "" : rest));
    place.errnum = errnum;
    place.mode = errnum ? 0 : S_IFDIR;
    return place;
}

static struct resolved_path walk(const char *rest, bool follow_last) {
    struct resolved_path place = {.path = "/"};
    struct stat status;
    while (*rest) {
        rest += strspn(rest, "/");
        size_t length = strcspn(rest, "/");
        const char *name = text_slice(rest, length);
        const char *next = text_equal(name, "..") ? path_parent(place.path) : path_join(place.path, name);
        rest += length;
        if (text_equal(next, "/proc")) return stop_at(place, next, rest, 0);
        if (lstat(next, &status) < 0) return stop_at(place, next, rest, errno);
        if (!S_ISLNK(status.st_mode) || (!*rest && !follow_last)) {
            place.path = next;
            describe(&place, &status);
            continue;
        }
        char target[PATH_MAX];
        ssize_t size = readlink(next, target, sizeof target);
        if (size <= 0) return stop_at(place, next, rest, size ? errno : ENOENT);
        if (place.links.count == MAX_LINKS) return stop_at(place, next, rest, ELOOP);
        struct link link = {next, text_slice(target, (size_t)size)};
        PUSH(&place.links, link);
        if (*target == '/') place.path = "/";
        rest = text_format("%s%s", link.target, rest);
    }
    return place;
}

struct resolved_path resolve_path(const char *absolute) {
    struct resolved_path place = {0};
    const char *path = path_clean(absolute);
    return resolve_at_once(path, &place) ? place : walk(path, true);
}

struct resolved_path resolve_path_in(int fd, const char *directory, const char *relative) {
    struct resolved_path place = {.path = path_join(directory, relative)};
    struct stat status;
    size_t first = strcspn(relative, "/");
    place.errnum = fstatat(fd, text_slice(relative, first), &status, AT_SYMLINK_NOFOLLOW) < 0 ? errno : 0;
    if (place.errnum == ENOENT) return place;
    if (place.errnum || relative[first]) return resolve_path(place.path);
    if (S_ISLNK(status.st_mode)) return walk(place.path, true);
    describe(&place, &status);
    return place;
}

struct resolved_path resolve_path_parent(const char *absolute) {
    return walk(path_clean(absolute), false);
}
