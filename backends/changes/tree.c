#include "backends/changes/tree.h"

#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>

/* Leaves room for the prefix under which a copy is made. */
enum { MAX_PATH_BYTES = PATH_MAX - 64 };

struct walk {
    const struct tree_request *request;
    size_t entries;
    uint64_t bytes;
    change_set *found;
    struct error *err;
};

struct place {
    int parent;
    const char *name, *path;
    unsigned depth;
};

static bool visit(struct walk *walk, const struct place *place);

static bool past_limits(const struct walk *walk) {
    return error_set(walk->err, EFBIG, "%s has more than %zu entries, %ju MiB or %d levels",
                     walk->request->path, walk->request->max_entries,
                     (uintmax_t)walk->request->max_bytes >> 20, MAX_TREE_DEPTH);
}

static bool cannot_read(const struct walk *walk, const struct place *place, int errnum) {
    return errnum == EFBIG ? past_limits(walk) : error_set(walk->err, errnum, "read %s", place->path);
}

/* The permissions that reading it takes, as the bits for others. */
static mode_t needed_to_read(const struct stat *status) {
    if (S_ISLNK(status->st_mode)) return 0;
    return S_ISDIR(status->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
}

static bool may_read(const struct account *account, const struct stat *status) {
    unsigned shift = status->st_uid == account->uid ? 6 : status->st_gid == account->gid ? 3 : 0;
    return !(needed_to_read(status) & ~(status->st_mode >> shift));
}

static bool visit_children(struct walk *walk, const struct place *place) {
    strings names = {0};
    SCOPED_FD directory = openat(place->parent, place->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0 || !directory_names_at(directory, ".", walk->request->max_entries, &names))
        return cannot_read(walk, place, errno);
    EACH (name, &names) {
        struct place child = {directory, *name, text_format("%s/%s", place->path, *name), place->depth + 1};
        if (!visit(walk, &child)) return false;
    }
    return true;
}

static bool record(struct walk *walk, const struct place *place, mode_t mode) {
    struct change change = {.path = place->path, .top = walk->request->path};
    if (!file_state_read(place->parent, place->name, walk->request->objects, &change.after))
        return cannot_read(walk, place, errno);
    if ((change.after.mode ^ mode) & S_IFMT) return cannot_read(walk, place, EAGAIN);
    if (!S_ISLNK(mode)) change.after.mode = mode & (S_IFMT | STATE_PERMISSIONS);
    walk->bytes += change.after.size;
    if (walk->bytes > walk->request->max_bytes) return past_limits(walk);
    PUSH(walk->found, change);
    return !S_ISDIR(mode) || visit_children(walk, place);
}

static bool visit(struct walk *walk, const struct place *place) {
    const struct tree_request *request = walk->request;
    struct stat status;
    if (fstatat(place->parent, place->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || cannot_read(walk, place, errno);
    if (++walk->entries > request->max_entries || place->depth > MAX_TREE_DEPTH) return past_limits(walk);
    if (strlen(place->path) > MAX_PATH_BYTES) return past_limits(walk);
    if (!mode_is_storable(status.st_mode)) return true;
    if (request->reader && !may_read(request->reader, &status)) return cannot_read(walk, place, EACCES);

    mode_t permissions = status.st_mode & STATE_PERMISSIONS,
           lifted = request->is_ours ? needed_to_read(&status) << 6 & ~permissions : 0;
    if (lifted && fchmodat(place->parent, place->name, permissions | lifted, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot_read(walk, place, errno);
    bool recorded = record(walk, place, status.st_mode);
    if (lifted && fchmodat(place->parent, place->name, permissions, AT_SYMLINK_NOFOLLOW) < 0 && recorded)
        return cannot_read(walk, place, errno);
    return recorded;
}

bool tree_read(const struct tree_request *request, change_set *out, struct error *err) {
    struct walk walk = {.request = request, .found = out, .err = err};
    *out = (change_set){0};
    return visit(&walk, &(struct place){request->parent, request->name, request->path, 0});
}
