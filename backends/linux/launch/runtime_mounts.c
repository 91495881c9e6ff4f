/* A guest's runtime gets a mount namespace of its own, in which it can change nothing. */
#include "backends/linux/launch/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

static bool change_mount(int directory, const char *path, unsigned flags, struct mount_attr change) {
    return mount_setattr(directory, path, flags, &change, sizeof change) == 0;
}

static bool mount_empty(const char *path, unsigned long flags) {
    return mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC | flags, "size=1m") == 0;
}

/* Through /proc, a guest could have the file server write the runtime's own memory. */
static bool mount_guest_root(void) {
    SCOPED_FD copy = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    return copy >= 0 &&
           change_mount(copy, "", AT_EMPTY_PATH | AT_RECURSIVE,
                        (struct mount_attr){.attr_set = MOUNT_ATTR_NODEV}) &&
           move_mount(copy, "", AT_FDCWD, GUEST_ROOT, MOVE_MOUNT_F_EMPTY_PATH) == 0 &&
           mount_empty(GUEST_ROOT "/proc", MS_RDONLY);
}

bool mount_for_runtime(struct launch *launch, struct error *err) {
    if (!launch->plan.guard.file_server) return true;
    if (unshare(CLONE_NEWNS) < 0) return error_set(err, errno, "unshare");
    if (!change_mount(AT_FDCWD, "/", AT_RECURSIVE, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY}))
        return error_set(err, errno, "make them read-only");
    if (!mount_guest_root()) return error_set(err, errno, GUEST_ROOT);
    if (launch->plan.guard.file_server != FILE_SERVER_GOFER) return true;
    /* runsc writes the id maps of its own processes. */
    return (change_mount(AT_FDCWD, "/proc", 0, (struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY}) &&
            mount_empty(RUNTIME_STATE, 0)) ||
           error_set(err, errno, RUNTIME_STATE);
}
