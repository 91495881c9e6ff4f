#include "backends/changes/stage/copy.h"

#include "backends/changes/history/content.h"
#include "backends/linux/kernel_mounts.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/progress.h"
#include "policy/staged_spec.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>

enum { DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

/* A file with several names. */
struct linked {
    dev_t device;
    ino_t inode;
    const char *copy; /* its first; NULL if its content is denied */
};

struct copier {
    const struct recording_spec *recording;
    const char *to;
    host_mounts mounts;
    struct arena arena; /* of `linked` */
    void *linked;
    struct error *err;
};

/* A name in the project and in the copy. */
struct pair {
    int from, to;
    const char *name, *path;
    struct stat status;
};

static int compare_inodes(const void *left, const void *right) {
    const struct linked *a = left, *b = right;
    return a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode)
                                : (a->device > b->device) - (a->device < b->device);
}

/* Returns what was noted of that inode before, or NULL. */
static const struct linked *note_linked(struct copier *copier, dev_t device, ino_t inode, const char *copy) {
    ARENA_USE(&copier->arena);
    struct linked *added = NEW(struct linked), **found = NULL;
    *added = (struct linked){device, inode, copy ? text_slice(copy, strlen(copy)) : NULL};
    if (!(found = tsearch(added, &copier->linked, compare_inodes))) arena_exhausted();
    return *found == added ? NULL : *found;
}

/* Returns whether it now has both. */
static bool take_owner(int directory, const char *name, const struct stat *status) {
    const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    if (fchownat(directory, name, status->st_uid, status->st_gid, flags) == 0) return true;
    (void)!fchownat(directory, name, (uid_t)-1, status->st_gid, flags);
    return false;
}

/* The copy of another user's directory is ours, so the owner's bits get the access that we have to the
 * original. Otherwise the program could make changes that cannot be applied. An empty one keeps its mode, by
 * which it is known when the program removes it. */
bool copy_directory_attributes(int from, int to, bool has_entries) {
    struct stat status;
    if (fstat(from, &status) < 0) return false;
    mode_t mode = status.st_mode & ALLPERMS;
    if (geteuid() && status.st_uid != geteuid() && has_entries && faccessat(from, ".", W_OK, 0) < 0)
        mode &= ~(mode_t)S_IWUSR;
    take_owner(to, "", &status);
    content_copy_attributes(from, to);
    return fchmod(to, mode) == 0 && futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}

static bool copy_content(const struct pair *entry, bool is_denied) {
    SCOPED_FD from = is_denied ? -1 : content_open(entry->from, entry->name);
    if (from < 0 && !is_denied && errno != EACCES) return false;
    SCOPED_FD to = openat(entry->to, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (to < 0) return false;
    if (from < 0) return ftruncate(to, entry->status.st_size) == 0;
    content_copy_attributes(from, to);
    return content_copy(from, to);
}

static bool copy_symlink(const struct pair *entry) {
    char text[PATH_MAX] = "";
    return readlinkat(entry->from, entry->name, text, sizeof text - 1) >= 0 &&
           symlinkat(text, entry->to, entry->name) == 0;
}

/* Set-id bits go with their owner. */
static bool copy_file(struct copier *copier, const struct pair *entry) {
    const struct stat *status = &entry->status;
    const mode_t mode = status->st_mode;
    const char *copy = text_format("%s%s", copier->to, entry->path + strlen(copier->recording->project));
    const struct linked *first =
        status->st_nlink > 1 ? note_linked(copier, status->st_dev, status->st_ino, copy) : NULL;
    progress_advance(1);
    if (S_ISCHR(mode) || S_ISBLK(mode)) return true;
    if (first && first->copy && linkat(AT_FDCWD, first->copy, entry->to, entry->name, 0) == 0) return true;
    bool made = S_ISREG(mode)   ? copy_content(entry, first && !first->copy)
                : S_ISLNK(mode) ? copy_symlink(entry)
                                : mknodat(entry->to, entry->name, mode, 0) == 0;
    if (!made) return false;
    mode_t kept = take_owner(entry->to, entry->name, status) ? ALLPERMS : S_ISVTX | ACCESSPERMS;
    return (S_ISLNK(mode) || fchmodat(entry->to, entry->name, mode & kept, 0) == 0) &&
           utimensat(entry->to, entry->name, (struct timespec[]){status->st_atim, status->st_mtim},
                     AT_SYMLINK_NOFOLLOW) == 0;
}

static bool copy_entry(struct copier *copier, struct pair entry);

static bool fill_directory(struct copier *copier, int parent, const char *name, const char *path, int to) {
    strings names = {0};
    SCOPED_FD from = openat(parent, name, DIRECTORY_FLAGS);
    bool is_listed = from >= 0 && (host_mounts_nature(&copier->mounts, path) != NATURE_FILES ||
                                   directory_names_at(from, ".", SIZE_MAX, &names));
    if (!is_listed && errno == ENOENT) return true;
    if (!is_listed && errno != EACCES) return error_set(copier->err, errno, "read %s", path);
    if (from < 0) from = fd_open_exact(parent, name);
    EACH (inner, &names) {
        ARENA_SCOPE;
        if (!copy_entry(copier, (struct pair){from, to, *inner, .path = path_join(path, *inner)}))
            return false;
    }
    return copy_directory_attributes(from, to, names.count || !is_listed) ||
           error_set(copier->err, errno, "copy %s", path);
}

/* What the host removes meanwhile is left out. */
static bool copy_entry(struct copier *copier, struct pair entry) {
    if (spec_excludes(copier->recording, entry.path)) return true;
    if (fstatat(entry.from, entry.name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == EACCES || error_set(copier->err, errno, "read %s", entry.path);
    if (!S_ISDIR(entry.status.st_mode))
        return copy_file(copier, &entry) || errno == ENOENT ||
               error_set(copier->err, errno, "copy %s", entry.path);
    SCOPED_FD to =
        mkdirat(entry.to, entry.name, S_IRWXU) == 0 ? openat(entry.to, entry.name, DIRECTORY_FLAGS) : -1;
    return to >= 0 ? fill_directory(copier, entry.from, entry.name, entry.path, to)
                   : error_set(copier->err, errno, "copy %s", entry.path);
}

/* The guard knows a hard link to a denied file by its inode, which a copy does not have. */
static void note_denied(struct copier *copier, const rules *list) {
    EACH (rule, list)
        if (S_ISREG(rule->place->mode) && !path_within(rule->text, copier->recording->project))
            note_linked(copier, rule->place->device, rule->place->inode, NULL);
}

static void keep_node(void *node) { (void)node; }

bool copy_project(const struct file_spec *files, const char *to, struct error *err) {
    const char *project = files->recording.project;
    struct copier copier = {&files->recording, to, .err = err};
    SCOPED_FD top = open(to, DIRECTORY_FLAGS);
    if (top < 0) return error_set(err, errno, "open %s", to);
    if (!host_mounts_read(&copier.mounts, err)) return false;
    PROGRESS_SCOPE("copying the project", 0);
    note_denied(&copier, &files->read_deny);
    bool copied = fill_directory(&copier, AT_FDCWD, project, project, top);
    tdestroy(copier.linked, keep_node);
    arena_free(&copier.arena);
    return copied;
}
