#include "base/os/resolved_path.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>

enum { MAX_LINKS = 40 };

static void describe(struct place *place, const struct stat *status) {
    place->mode = status->st_mode;
    place->device = status->st_dev;
    place->inode = status->st_ino;
}

/* Most paths hold no symlink, and then one lookup settles them. */
static bool resolve_at_once(const char *path, struct place *place) {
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

static struct place stop_at(struct place place, const char *next, const char *rest, int errnum) {
    if (errnum == EACCES) place.barrier = place.path;
    place.path = path_clean(text_format("%s/%s", next, path_has_dotdot(rest) ? "" : rest));
    place.errnum = errnum;
    place.mode = errnum ? 0 : S_IFDIR;
    return place;
}

static struct place walk(const char *rest, bool follow_last) {
    struct place place = {.path = "/"};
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

struct place place_resolve(const char *absolute) {
    struct place place = {0};
    const char *path = path_clean(absolute);
    return resolve_at_once(path, &place) ? place : walk(path, true);
}

struct place place_resolve_in(int fd, const char *directory, const char *relative) {
    struct place place = {.path = path_join(directory, relative)};
    struct stat status;
    size_t first = strcspn(relative, "/");
    place.errnum = fstatat(fd, text_slice(relative, first), &status, AT_SYMLINK_NOFOLLOW) < 0 ? errno : 0;
    if (place.errnum == ENOENT) return place;
    if (place.errnum || relative[first]) return place_resolve(place.path);
    if (S_ISLNK(status.st_mode)) return walk(place.path, true);
    describe(&place, &status);
    return place;
}

struct place place_resolve_parent(const char *absolute) {
    return walk(path_clean(absolute), false);
}
