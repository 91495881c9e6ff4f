#include "backends/changes/placeholders.h"

#include "backends/changes/file_state.h"
#include "backends/changes/stored.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>

static const char list_name[] = "placeholders";

static uint64_t nanoseconds(struct statx_timestamp time) {
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static bool inode_in(int parent, const char *name, struct inode *out) {
    struct statx status;
    *out = (struct inode){0};
    if (statx(parent, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return errno == ENOENT;
    *out = (struct inode){status.stx_ino, status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0,
                          nanoseconds(status.stx_mtime), status.stx_size, status.stx_mode & S_IFMT};
    return true;
}

bool inode_at(const char *path, struct inode *out) {
    SCOPED_FD parent = open_parent(AT_FDCWD, path);
    *out = (struct inode){0};
    return parent < 0 ? errno == ENOENT : inode_in(parent, path_name(path), out);
}

bool inode_same(const struct inode *a, const struct inode *b) {
    return a->number == b->number && a->born == b->born && a->mode == b->mode;
}

static bool is_untouched(int parent, const struct placeholder *placeholder) {
    const struct inode *recorded = &placeholder->inode;
    const char *name = path_name(placeholder->path);
    struct inode found;
    strings names = {0};
    if (parent < 0 || !inode_in(parent, name, &found) || found.mode != recorded->mode) return false;
    /* With no number, its run was killed between creating it and recording which inode it is. */
    if (recorded->number && !inode_same(&found, recorded)) return false;
    if (S_ISDIR(found.mode)) return directory_names_at(parent, name, 0, &names);
    return !found.size && (!recorded->number || found.modified == recorded->modified);
}

static void code_placeholder(struct codec *codec, struct placeholder *placeholder) {
    code_path(codec, &placeholder->path);
    code_plain(codec, &placeholder->inode, sizeof placeholder->inode);
    codec->damaged |= placeholder->inode.mode != S_IFREG && placeholder->inode.mode != S_IFDIR;
}

void code_placeholders(struct codec *codec, void *value) {
    CODE_EACH(codec, (placeholder_list *)value, code_placeholder);
}

bool placeholders_read(int store, placeholder_list *out, struct error *err) {
    placeholder_list recorded = {0};
    *out = recorded;
    if (!stored_read(store, list_name, code_placeholders, &recorded, err)) return false;
    EACH (placeholder, &recorded) {
        SCOPED_FD parent = open_parent(AT_FDCWD, placeholder->path);
        if (is_untouched(parent, placeholder)) PUSH(out, *placeholder);
    }
    return true;
}

bool placeholders_write(int store, const placeholder_list *list, struct error *err) {
    if (list->count) return stored_write(store, list_name, code_placeholders, list, err);
    return unlinkat(store, list_name, 0) == 0 || errno == ENOENT ||
           error_set(err, errno, "remove %s", list_name);
}

strings placeholders_paths(const placeholder_list *list) {
    strings paths = {0};
    EACH (placeholder, list) PUSH(&paths, placeholder->path);
    return paths;
}

/* Its mode follows the umask, since it becomes the host's file if the host writes to it. */
static bool create(int parent, const char *name, bool is_directory) {
    return (is_directory ? mkdirat(parent, name, ACCESSPERMS)
                         : mknodat(parent, name, S_IFREG | DEFFILEMODE, 0)) == 0;
}

/* Through a descriptor, since the job may have put something else at the name. */
static bool give_to(const struct account *owner, int parent, const char *name) {
    struct stat status;
    if (!owner->switched) return true;
    SCOPED_FD fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0) return false;
    errno = EEXIST;
    if (!S_ISDIR(status.st_mode) && (status.st_size || status.st_nlink != 1)) return false;
    return fchownat(fd, "", owner->uid, owner->gid, AT_EMPTY_PATH) == 0;
}

bool placeholders_add(int store, placeholder_list *list, const char *path, bool is_directory,
                      const struct account *owner, struct error *err) {
    const char *name = path_name(path);
    SCOPED_FD parent = open_parent(AT_FDCWD, path);
    if (parent < 0) return error_set(err, errno, "create %s", path);
    PUSH(list, (struct placeholder){path, {.mode = is_directory ? S_IFDIR : S_IFREG}});
    if (!placeholders_write(store, list, err)) return false;
    if (!create(parent, name, is_directory)) {
        int failure = errno;
        list->count--;
        return placeholders_write(store, list, err) && error_set(err, failure, "create %s", path);
    }
    struct inode made;
    if (!give_to(owner, parent, name) || !inode_in(parent, name, &made))
        return error_set(err, errno, "create %s", path);
    if (made.mode != list->items[list->count - 1].inode.mode)
        return error_set(err, EEXIST, "create %s", path);
    list->items[list->count - 1].inode = made;
    return placeholders_write(store, list, err);
}

/* False if it is still there. */
static bool remove_from_host(const struct placeholder *placeholder) {
    SCOPED_FD parent = open_parent(AT_FDCWD, placeholder->path);
    int flags = S_ISDIR(placeholder->inode.mode) ? AT_REMOVEDIR : 0;
    return !is_untouched(parent, placeholder) || unlinkat(parent, path_name(placeholder->path), flags) == 0;
}

void placeholders_remove_others(placeholder_list *list, const strings *needed) {
    size_t kept = 0;
    EACH (placeholder, list)
        if (strings_contain(needed, placeholder->path) || !remove_from_host(placeholder))
            list->items[kept++] = *placeholder;
    list->count = kept;
}

void placeholders_forget(placeholder_list *list, const char *path) {
    size_t kept = 0;
    EACH (placeholder, list)
        if (!text_equal(placeholder->path, path)) list->items[kept++] = *placeholder;
    list->count = kept;
}
