#include "backends/changes/write.h"

#include "backends/changes/objects.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/random.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>

/* One change, and what is at its path now. */
struct place {
    const struct write_target *target;
    const struct change *change;
    int parent;
    const char *name;
    struct stat found; /* zeroed if nothing is */
};

/* What replaces a file keeps its owner and group, as far as the caller may give them. */
static bool set_owner(const struct place *place, int directory, const char *name) {
    const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    if (place->change->before.mode && place->found.st_mode)
        return fchownat(directory, name, place->found.st_uid, place->found.st_gid, flags) == 0 ||
               errno == EPERM || errno == EINVAL;
    return place->change->uid == ANY_OWNER ||
           fchownat(directory, name, place->change->uid, place->change->gid, flags) == 0;
}

static bool set_time(const struct place *place, const char *name) {
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, place->change->after.modified};
    return utimensat(place->parent, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A directory keeps the set-group-id bit that it has or has inherited. */
static bool set_directory_mode(const struct place *place, mode_t permissions) {
    if ((place->found.st_mode & STATE_PERMISSIONS) == permissions) return true;
    mode_t mode = permissions | (place->found.st_mode & S_ISGID);
    return fchmodat(place->parent, place->name, mode, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool fill_file(const struct place *place, const struct atomic_file *file, struct bytes content) {
    if (file->fd < 0 || !fd_write_all(file->fd, content.data, content.length)) return false;
    if (!set_owner(place, file->fd, "")) return false;
    if (fchmod(file->fd, place->change->after.mode & STATE_PERMISSIONS) < 0) return false;
    if (!set_time(place, file->temporary)) return false;
    return !place->target->durable || fsync(file->fd) == 0;
}

static bool write_file(const struct place *place) {
    struct bytes content;
    if (!object_get(place->target->objects, place->change->after.content, &content)) return false;
    struct atomic_file file = atomic_file_open_guarded(place->parent, place->name, 0600);
    return atomic_file_finish(&file, fill_file(place, &file, content));
}

static bool write_link(const struct place *place) {
    const char *random = random_hex(16);
    if (!random) return false;
    const char *temporary = text_format(GUARDED_TEMPORARY_PREFIX "%s", random);
    if (symlinkat(place->change->after.content, place->parent, temporary) < 0) return false;
    bool ready = set_owner(place, place->parent, temporary) && set_time(place, temporary);
    if (ready && renameat(place->parent, temporary, place->parent, place->name) == 0) return true;
    int failure = errno;
    unlinkat(place->parent, temporary, 0);
    errno = failure;
    return false;
}

static bool make_writable(const struct place *place) {
    return !S_ISDIR(place->found.st_mode) ||
           set_directory_mode(place, (place->found.st_mode & STATE_PERMISSIONS) | S_IRWXU);
}

static bool remove_old(const struct place *place) {
    mode_t old = place->found.st_mode, new = place->change->after.mode;
    if (!old || (new &&S_ISDIR(old) == S_ISDIR(new))) return true;
    return unlinkat(place->parent, place->name, S_ISDIR(old) ? AT_REMOVEDIR : 0) == 0;
}

static bool create_new(const struct place *place) {
    mode_t mode = place->change->after.mode;
    if (S_ISREG(mode)) return write_file(place);
    if (S_ISLNK(mode)) return write_link(place);
    if (!mode || place->found.st_mode) return true;
    return mkdirat(place->parent, place->name, S_IRWXU) == 0 && set_owner(place, place->parent, place->name);
}

static bool finish_directory(const struct place *place) {
    const struct change *change = place->change;
    if (!S_ISDIR(change->after.mode)) return true;
    if (!S_ISDIR(change->before.mode) && !set_time(place, place->name)) return false;
    return set_directory_mode(place, change->after.mode & STATE_PERMISSIONS);
}

static const struct pass {
    bool (*run)(const struct place *place);
    bool deepest_first, needs_parent;
} passes[] = {
    {make_writable, false, false},
    {remove_old, true, false},
    {create_new, false, true},
    {finish_directory, true, true},
};

static bool run_pass(const struct pass *pass, const struct change *change, const struct write_target *target,
                     struct error *err) {
    ARENA_SCOPE;
    SCOPED_FD parent = open_parent(target->root, change->path);
    struct place place = {target, change, parent, .name = path_name(change->path)};
    if (parent < 0 && errno == ENOENT && !(pass->needs_parent && change->after.mode)) return true;
    bool reached = parent >= 0 &&
                   (fstatat(parent, place.name, &place.found, AT_SYMLINK_NOFOLLOW) == 0 || errno == ENOENT);
    return (reached && pass->run(&place)) || error_set(err, errno, "write %s", change->path);
}

static bool check_content(const struct change *change, int objects, struct error *err) {
    ARENA_SCOPE;
    struct bytes content;
    if (!S_ISREG(change->after.mode) || object_get(objects, change->after.content, &content)) return true;
    return error_set(err, errno, "read the saved content of %s", change->path);
}

bool changes_write(const change_set *set, const struct write_target *target, struct error *err) {
    EACH (change, set)
        if (!check_content(change, target->objects, err)) return false;
    for (const struct pass *pass = passes; pass < passes + COUNT(passes); pass++)
        for (size_t i = 0; i < set->count; i++)
            if (!run_pass(pass, &set->items[pass->deepest_first ? set->count - 1 - i : i], target, err))
                return false;
    return true;
}
