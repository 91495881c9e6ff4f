#include "backends/ns/late_mounts.h"

#include "backends/linux/kernel_mounts.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

struct worker {
    const struct late_mounts *changes;
    int self;         /* our directory of the host's /proc */
    int host, inside; /* mount namespaces. The first is our own copy, in which nothing comes or goes */
    int null;         /* /dev/null, which cannot be opened through a nodev mount */
    mount_table hosts;
};

const struct mount_op *late_mounts_grant_of(const struct launch_plan *plan, const char *point) {
    const struct mount_op *top = NULL;
    EACH (op, &plan->mounts)
        if (path_within(point, op->path)) top = op;
    bool shows_host = top && top->kind == MOUNT_HOST && text_equal(top->source, top->path);
    return shows_host && !text_equal(top->path, point) ? top : NULL;
}

bool late_mounts_lists(const mount_table *table, const struct mount_entry *entry) {
    EACH (other, table)
        if (text_equal(other->point, entry->point) && text_equal(other->device, entry->device) &&
            text_equal(other->root, entry->root))
            return true;
    return false;
}

/* The mounts beneath our present root, in our present namespace. */
static bool read_mounts(const struct worker *worker, mount_table *out, struct error *err) {
    SCOPED_FD mountinfo = openat(worker->self, "mountinfo", O_RDONLY | O_CLOEXEC);
    return mountinfo >= 0 ? host_mounts_read_table(mountinfo, out, err)
                          : error_set(err, errno, "open mountinfo");
}

static bool enter(int namespace, struct error *err) {
    return setns(namespace, CLONE_NEWNS) == 0 || error_set(err, errno, "enter a mount namespace");
}

/* It asks no server, since that of a new FUSE mount may not be listening yet. */
static bool identify(int fd, struct statx *out) {
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, out) == 0;
}

static bool is_same_file(int one, int other) {
    struct statx a, b;
    return identify(one, &a) && identify(other, &b) && a.stx_ino == b.stx_ino &&
           a.stx_dev_major == b.stx_dev_major && a.stx_dev_minor == b.stx_dev_minor;
}

/* By device and not by path, since the program can rename the directories above a mount. */
static bool is_the_kernels(const struct worker *worker, const struct statx *status) {
    const char *device = text_format("%u:%u", status->stx_dev_major, status->stx_dev_minor);
    EACH (entry, &worker->hosts)
        if (text_equal(entry->device, device) && mount_nature_of(entry) != NATURE_FILES) return true;
    return false;
}

static bool set_attributes(int mount_fd, unsigned attributes) {
    struct mount_attr change = {.attr_set = attributes | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    return mount_setattr(mount_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) == 0;
}

static int clone_tree(int top) {
    return open_tree(top, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
}

static bool attach(int mount_fd, int target) {
    return move_mount(mount_fd, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static int new_empty_directory(void) {
    SCOPED_FD context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "mode", "0", 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

static bool mask(const struct worker *worker, int target, const struct statx *status) {
    SCOPED_FD cover = S_ISDIR(status->stx_mode) ? new_empty_directory() : clone_tree(worker->null);
    return cover >= 0 && set_attributes(cover, MOUNT_ATTR_RDONLY) && attach(cover, target);
}

static bool is_within_any(const char *path, const strings *directories) {
    EACH (directory, directories)
        if (path_within(path, *directory)) return true;
    return false;
}

/* With `top` as our root, mountinfo lists just what a copy of it would hold. */
static bool mask_kernel_mounts(const struct worker *worker, int top, struct error *err) {
    mount_table table = {0};
    strings points = {0}, masked = {0};
    if (fchdir(top) < 0 || chroot(".") < 0) return error_set(err, errno, "enter it");
    if (!read_mounts(worker, &table, err)) return false;
    EACH (entry, &table)
        if (mount_nature_of(entry) != NATURE_FILES) PUSH(&points, entry->point);
    strings_sort_unique(&points);
    EACH (point, &points) {
        struct statx status;
        if (is_within_any(*point, &masked)) continue;
        SCOPED_FD target = fd_open_exact(AT_FDCWD, *point);
        if (target < 0 || !identify(target, &status) || !is_the_kernels(worker, &status))
            return error_set(err, 0, "a file system of the kernel's at %s in it cannot be hidden", *point);
        if (!mask(worker, target, &status)) return error_set(err, errno, "hide %s in it", *point);
        PUSH(&masked, *point);
    }
    return true;
}

static bool mask_denied(const struct worker *worker, const rules *list, int top, const char *point,
                        struct error *err) {
    const struct spec *spec = worker->changes->spec;
    EACH (rule, list) {
        struct statx status;
        if (!path_within(rule->text, point) || spec_access(&spec->files, rule->text) != ACCESS_DENIED)
            continue;
        SCOPED_FD target = fd_open_exact(top, rule->text + strlen(point) + 1);
        /* Another user's program may be let in where we are not. */
        bool is_closed = errno == EACCES && !spec->invocation.account.switched;
        if (target < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || is_closed)) continue;
        if (target < 0 || !identify(target, &status) ||
            (!S_ISLNK(status.stx_mode) && !mask(worker, target, &status)))
            return error_set(err, errno, "hide %s", rule->text);
    }
    return true;
}

/* A detached copy of the host's `top`, with the limits that it would have had at launch. */
static bool copy_limited(const struct worker *worker, int top, bool is_directory, const char *point, int *out,
                         struct error *err) {
    const struct file_spec *files = &worker->changes->spec->files;
    const struct mount_op *grant = late_mounts_grant_of(worker->changes->plan, point);
    if (is_directory && !mask_kernel_mounts(worker, top, err)) return false;
    if (!mask_denied(worker, &files->read_deny, top, point, err)) return false;
    if (!mask_denied(worker, &files->credential_paths, top, point, err)) return false;
    *out = clone_tree(top);
    return (*out >= 0 && set_attributes(*out, grant->flags & MOUNT_READ_ONLY ? MOUNT_ATTR_RDONLY : 0)) ||
           error_set(err, errno, "copy it");
}

/* The parents differ where the sandbox has a mask or a held version above `point`. */
static bool show(const struct worker *worker, const char *point, struct error *err) {
    struct statx status;
    if (!enter(worker->inside, err)) return false;
    SCOPED_FD our_parent = fd_open_exact(AT_FDCWD, path_parent(point));
    if (!enter(worker->host, err)) return false;
    SCOPED_FD parent = fd_open_exact(AT_FDCWD, path_parent(point));
    if (!is_same_file(parent, our_parent)) return true;
    SCOPED_FD top = fd_open_exact(parent, path_name(point));
    SCOPED_FD target = fd_open_exact(our_parent, path_name(point));
    SCOPED_FD copy = -1;
    if (top < 0 || target < 0 || is_same_file(top, target)) return true;
    if (!identify(top, &status)) return error_set(err, errno, "examine it");
    if (is_the_kernels(worker, &status)) return true;
    if (!copy_limited(worker, top, S_ISDIR(status.stx_mode), point, &copy, err)) return false;
    return enter(worker->inside, err) && (attach(copy, target) || error_set(err, errno, "mount it"));
}

/* The kernel locks the mounts that were there at launch, so those can only be covered. */
static bool unmount_gone(const struct worker *worker, const char *point, bool *is_left, struct error *err) {
    mount_table ours = {0};
    if (!enter(worker->inside, err) || !read_mounts(worker, &ours, err)) return false;
    SCOPED_FD parent = fd_open_exact(AT_FDCWD, path_parent(point));
    for (size_t i = ours.count; i-- && !*is_left;) {
        if (!text_equal(ours.items[i].point, point)) continue;
        *is_left = !late_mounts_lists(&worker->changes->gone, &ours.items[i]) || fchdir(parent) < 0 ||
                   umount2(path_name(point), MNT_DETACH | UMOUNT_NOFOLLOW) < 0;
    }
    return true;
}

static bool has_point(const mount_table *table, const char *point) {
    EACH (entry, table)
        if (text_equal(entry->point, point)) return true;
    return false;
}

/* A name with nothing mounted on it is not looked up, since autofs would then mount it again. */
static bool update(const struct worker *worker, const char *point, struct error *err) {
    bool is_left = false;
    if (spec_access(&worker->changes->spec->files, point) == ACCESS_DENIED) return true;
    if (has_point(&worker->changes->gone, point) && !unmount_gone(worker, point, &is_left, err)) return false;
    return (!is_left && !has_point(&worker->hosts, point)) || show(worker, point, err);
}

/* A part of a mount can be copied only in a namespace that we own, so the host's is copied first. */
static bool prepare(struct worker *worker, int program, struct error *err) {
    worker->self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (worker->self < 0 || setns(program, CLONE_NEWUSER) < 0)
        return error_set(err, errno, "enter the sandbox's user namespace");
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_set(err, errno, "copy the host's mounts");
    worker->null = open("/dev/null", O_PATH | O_CLOEXEC);
    worker->host = openat(worker->self, "ns/mnt", O_RDONLY | O_CLOEXEC);
    if (!read_mounts(worker, &worker->hosts, err) || !enter(program, err)) return false;
    worker->inside = openat(worker->self, "ns/mnt", O_RDONLY | O_CLOEXEC);
    return (worker->host >= 0 && worker->inside >= 0) || error_set(err, errno, "open a mount namespace");
}

bool late_mounts_apply(const struct late_mounts *changes, int program) {
    struct worker worker = {.changes = changes};
    bool all = true;
    if (!prepare(&worker, program, changes->failure)) return false;
    EACH (point, &changes->points)
        if (!update(&worker, *point, changes->failure)) all = error_wrap(changes->failure, *point);
    return all;
}
