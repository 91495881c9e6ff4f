#include "backends/changes/stage/overlay.h"

#include "backends/changes/history/history.h"
#include "backends/changes/stage/copy.h"
#include "backends/changes/stage/namespaces.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/staged_spec.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

/* How much of a project is looked at before each run, in entries. Opening a directory costs as much as
 * several. */
enum { SAMPLE_ENTRIES = 1000, DIRECTORY_COST = 16 };

struct layers {
    const struct recording_spec *recording;
    strings made; /* the project's directories that have been made in the upper layer, parents first */
};

struct search {
    strings unmapped;
    size_t budget;
    bool found_writable; /* which lifts the budget */
};

static const char *in_upper(const struct recording_spec *recording, const char *path) {
    return text_format("%s%s", recording->upper, path + strlen(recording->project));
}

static bool make_in_upper(struct layers *layers, const char *path) {
    const char *upper = in_upper(layers->recording, path);
    SCOPED_FD parent = fd_open_exact(AT_FDCWD, path_parent(upper));
    if (parent < 0 && errno == ENOENT && !text_equal(path, layers->recording->project) &&
        make_in_upper(layers, path_parent(path)))
        parent = fd_open_exact(AT_FDCWD, path_parent(upper));
    if (parent < 0) return false;
    if (mkdirat(parent, path_name(upper), S_IRWXU) < 0) return errno == EEXIST;
    PUSH(&layers->made, path);
    return true;
}

static int open_directory(const char *path) {
    SCOPED_FD exact = fd_open_exact(AT_FDCWD, path);
    int readable = exact < 0 ? -1 : openat(exact, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return readable >= 0 ? readable : fd_take(&exact);
}

static bool copy_attributes(const struct layers *layers) {
    for (size_t i = layers->made.count; i-- > 0;) {
        ARENA_SCOPE;
        strings none = {0};
        SCOPED_FD from = open_directory(layers->made.items[i]);
        SCOPED_FD to = open_directory(in_upper(layers->recording, layers->made.items[i]));
        if (from >= 0 && !copy_directory_attributes(from, to, !directory_names_at(from, ".", 0, &none)))
            return false;
    }
    return true;
}

/* Returns whether it is a directory. */
static bool examine(struct search *search, int parent, const char *name, const char *path) {
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode)) return false;
    if (status.st_uid == geteuid() && status.st_gid == getegid()) return true;
    PUSH(&search->unmapped, path);
    search->found_writable |= status.st_uid == geteuid() || faccessat(parent, name, W_OK, 0) == 0;
    return true;
}

static bool spend(struct search *search, size_t cost) {
    if (search->found_writable) return true;
    if (search->budget < cost) return false;
    search->budget -= cost;
    return true;
}

/* Breadth first. Such ids are seldom confined to what lies deep in a project. */
static void search_beneath(const struct recording_spec *recording, const char *top, struct search *search) {
    strings queue = {0};
    if (examine(search, AT_FDCWD, top, top)) PUSH(&queue, top);
    for (size_t next = 0; next < queue.count && spend(search, DIRECTORY_COST); next++) {
        DIR *directory = opendir(queue.items[next]);
        for (const struct dirent *entry; directory && (entry = readdir(directory)) && spend(search, 1);) {
            const char *name = entry->d_name;
            if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) || text_equal(name, ".") ||
                text_equal(name, ".."))
                continue;
            const char *path = path_join(queue.items[next], name);
            if (!spec_excludes(recording, path) && examine(search, dirfd(directory), name, path))
                PUSH(&queue, path);
        }
        if (directory) closedir(directory);
    }
}

static bool make_all_in_upper(struct layers *layers, const strings *paths) {
    EACH (path, paths)
        if (!make_in_upper(layers, *path)) return false;
    return true;
}

/* It exists if a run found such a directory that the search before it had missed. */
static const char *note_of(const struct recording_spec *recording) {
    return text_format("%s.unmapped", history_of(recording->state, recording->project).prefix);
}

static bool copy_up_ahead(struct layers *layers, const char *workdir) {
    const struct recording_spec *recording = layers->recording;
    struct search search = {.budget = SAMPLE_ENTRIES,
                            .found_writable = access(note_of(recording), F_OK) == 0};
    for (const char *path = workdir; !text_equal(path, recording->project); path = path_parent(path))
        examine(&search, AT_FDCWD, path, path);
    search_beneath(recording, recording->project, &search);
    if (search.found_writable && !search.unmapped.count) unlink(note_of(recording));
    return make_all_in_upper(layers, &search.unmapped);
}

/* A character device with the number 0 is overlayfs's whiteout. */
static bool hide_excluded(struct layers *layers) {
    const struct recording_spec *recording = layers->recording;
    struct stat status;
    EACH (path, &recording->transaction.excluded) {
        if (spec_excludes(recording, path_parent(*path)) || lstat(*path, &status) < 0) continue;
        if (!make_in_upper(layers, path_parent(*path))) return false;
        if (mknod(in_upper(recording, *path), S_IFCHR, 0) < 0 && errno != EEXIST) return false;
    }
    return true;
}

/* Descriptors stand for the paths, in which a comma or a colon would have a meaning. With `volatile`,
 * unmounting does not sync the whole file system of the upper layer. */
static bool mount_layers(const struct recording_spec *recording, const char *work) {
    struct statvfs system;
    SCOPED_FD lower = fd_open_exact(AT_FDCWD, recording->project);
    SCOPED_FD upper = fd_open_exact(AT_FDCWD, recording->upper);
    SCOPED_FD scratch = fd_open_exact(AT_FDCWD, work);
    if (lower < 0 || upper < 0 || scratch < 0 || fstatvfs(lower, &system) < 0) return false;
    unsigned long flags = MS_NOSUID | MS_NODEV | (system.f_flag & ST_NOEXEC ? MS_NOEXEC : 0) |
                          (system.f_flag & ST_RDONLY ? MS_RDONLY : 0);
    return mount("aasm-stage", recording->project, "overlay", flags,
                 text_format("lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/"
                             "%d,userxattr,index=off,volatile",
                             lower, upper, scratch)) == 0;
}

/* Without extended attributes the kernel still mounts it, but cannot replace a directory. */
bool overlay_mount(const struct recording_spec *recording, const char *work, const char *workdir) {
    struct layers layers = {.recording = recording};
    if (mkdir(work, S_IRWXU) < 0 || setxattr(work, "user.aasm", "", 0, 0) < 0) return false;
    if (!make_in_upper(&layers, recording->project) || !hide_excluded(&layers)) return false;
    if (recording->has_only_own_ids && !copy_up_ahead(&layers, workdir)) return false;
    return copy_attributes(&layers) && mount_layers(recording, work);
}

/* Reconfiguring a file system drops its unused dentries, so the next lookup finds both layers. */
bool overlay_copy_up_directories(const struct recording_spec *recording, const char *path) {
    struct layers layers = {.recording = recording};
    struct search search = {.found_writable = true};
    if (!recording->upper || !path_within(path, recording->project) || path_has_dotdot(path))
        return errno = EINVAL, false;
    if (directories_make(path_parent(note_of(recording)), S_IRWXU))
        mknod(note_of(recording), S_IFREG | S_IRUSR, 0);
    if (!namespaces_use_capabilities(true)) return false;
    search_beneath(recording, path, &search);
    bool made = make_all_in_upper(&layers, &search.unmapped);
    if (!copy_attributes(&layers) || !made) return false;
    SCOPED_FD context = fspick(AT_FDCWD, recording->project, FSPICK_CLOEXEC);
    return context >= 0 && fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0;
}
