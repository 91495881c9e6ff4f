/* Builds the new root from the plan's mount operations, and moves into it. */
#include "backends/launch/launch.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* One tmpfs holds every private directory and the new root's mount point. It is attached over the old /proc,
 * which no plan takes anything from, and goes away with the old root. */
static const char store_mount_point[] = "/proc";

struct builder {
    struct launch *launch;
    int store;
    unsigned made;      /* entries in the store */
    VEC(int) to_freeze; /* private mounts that turn read-only once they hold their mount points */
};

static int new_filesystem(const char *type, const char *option, const char *value, unsigned attributes) {
    SCOPED_FD context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0 || (option && fsconfig(context, FSCONFIG_SET_STRING, option, value, 0) < 0) ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes | MOUNT_ATTR_NOSUID);
}

static bool restrict_mount(int tree, unsigned attributes, unsigned recursive) {
    struct mount_attr change = {.attr_set = attributes};
    return mount_setattr(tree, "", AT_EMPTY_PATH | recursive, &change, sizeof change) == 0;
}

/* A detached copy of what `source` names and of every mount beneath it, never less restricted than that. */
static int copy_tree(int source, uint32_t flags) {
    unsigned attributes = MOUNT_ATTR_NOSUID | (flags & MOUNT_DEVICES ? 0 : MOUNT_ATTR_NODEV) |
                          (flags & MOUNT_READ_ONLY ? MOUNT_ATTR_RDONLY : 0);
    SCOPED_FD tree =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    return tree >= 0 && restrict_mount(tree, attributes, AT_RECURSIVE) ? fd_take(&tree) : -1;
}

static bool give_to_user(const struct builder *builder, int directory, const char *name) {
    const struct launch_plan *plan = &builder->launch->plan;
    return !plan->switch_account || fchownat(directory, name, plan->uid, plan->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Leaves alone whatever is there already. */
static bool make_node(const struct builder *builder, int directory, const char *name, mode_t mode) {
    int result =
        S_ISDIR(mode) ? mkdirat(directory, name, mode & ALLPERMS) : mknodat(directory, name, mode, 0);
    return result == 0 ? give_to_user(builder, directory, name) : errno == EEXIST;
}

static int copy_new_node(struct builder *builder, mode_t mode, uint32_t flags) {
    const char *name = text_format("%u", builder->made++);
    SCOPED_FD node =
        make_node(builder, builder->store, name, mode) ? fd_open_exact(builder->store, name) : -1;
    return node < 0 ? -1 : copy_tree(node, flags);
}

/* Opens a path of the new root. Unless `mode` is 0, creates it and its parents where they are missing. */
static int open_inside(const struct builder *builder, const char *path, mode_t mode) {
    int fd = fd_open_exact(builder->launch->root, path[1] ? path + 1 : ".");
    if (fd >= 0 || errno != ENOENT || !mode || !path[1]) return fd;
    SCOPED_FD parent = open_inside(builder, path_parent(path), S_IFDIR | 0755);
    return parent >= 0 && make_node(builder, parent, path_name(path), mode)
               ? fd_open_exact(parent, path_name(path))
               : -1;
}

static int copy_from_host(const struct mount_op *op) {
    SCOPED_FD source = fd_open_exact(AT_FDCWD, op->source);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0) return -1;
    /* The plan was made for something else: it has been swapped since, perhaps for a symlink. */
    errno = ESTALE;
    return (status.st_mode & S_IFMT) == (op->mode & S_IFMT) ? copy_tree(source, op->flags) : -1;
}

static int make_tree(struct builder *builder, const struct mount_op *op, int target) {
    unsigned frozen = op->flags & MOUNT_READ_ONLY ? MOUNT_ATTR_RDONLY : 0;
    struct stat status;
    switch ((enum mount_kind)op->kind) {
    case MOUNT_HOST: return copy_from_host(op);
    case MOUNT_PRIVATE: return copy_new_node(builder, op->mode, 0);
    case MOUNT_PROC: return new_filesystem("proc", NULL, NULL, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | frozen);
    case MOUNT_DEVPTS: return new_filesystem("devpts", "ptmxmode", "0666", MOUNT_ATTR_NOEXEC);
    case MOUNT_AGAIN: return copy_tree(target, op->flags);
    case MOUNT_HIDE:
        if (fstat(target, &status) < 0) return -1;
        return copy_new_node(builder, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG, MOUNT_READ_ONLY);
    case MAKE_DIRECTORY:
    case MAKE_FILE:
    case MAKE_SYMLINK:
    case MOUNT_KIND_COUNT: break;
    }
    errno = EINVAL;
    return -1;
}

static bool attach(struct builder *builder, const struct mount_op *op, int target) {
    SCOPED_FD tree = make_tree(builder, op, target);
    if (tree < 0 || move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return false;
    if (builder->launch->root < 0 && (builder->launch->root = fcntl(tree, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    if (op->kind == MOUNT_PRIVATE && op->flags & MOUNT_READ_ONLY) PUSH(&builder->to_freeze, fd_take(&tree));
    return true;
}

static bool make_entry(const struct builder *builder, const struct mount_op *op) {
    const char *name = path_name(op->path);
    SCOPED_FD parent = open_inside(builder, path_parent(op->path), S_IFDIR | 0755);
    if (parent < 0) return false;
    if (op->kind == MAKE_DIRECTORY) return make_node(builder, parent, name, op->mode);
    if (op->kind == MAKE_SYMLINK) return symlinkat(op->source, parent, name) == 0 || errno == EEXIST;
    SCOPED_FD file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return file >= 0 && fd_write_all(file, op->source, strlen(op->source)) &&
           give_to_user(builder, parent, name);
}

static bool carry_out(struct builder *builder, const struct mount_op *op) {
    if (op->kind >= MAKE_DIRECTORY) return make_entry(builder, op);
    mode_t placeholder = S_ISDIR(op->mode) ? S_IFDIR | 0755 : S_IFREG | 0444;
    SCOPED_FD target = builder->launch->root < 0
                           ? fd_open_exact(builder->store, "root")
                           : open_inside(builder, op->path, op->flags & MOUNT_CREATE ? placeholder : 0);
    /* What init cannot reach with its capabilities, the program cannot reach without them. */
    if (target < 0) return op->flags & MOUNT_IF_PRESENT && (errno == ENOENT || errno == EACCES);
    return attach(builder, op, target);
}

bool build_root(struct launch *launch, struct error *err) {
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_set(err, errno, "make the mounts private");
    SCOPED_FD store = new_filesystem("tmpfs", "mode", "0700", MOUNT_ATTR_NODEV);
    if (store < 0 || move_mount(store, "", AT_FDCWD, store_mount_point, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        mkdirat(store, "root", 0700) < 0)
        return error_set(err, errno, "mount a tmpfs");
    struct builder builder = {.launch = launch, .store = store};
    mode_t callers_mask = umask(0);
    launch->root = -1;
    EACH (op, &launch->plan.mounts)
        if (!carry_out(&builder, op)) return error_set(err, errno, "%s", op->path);
    EACH (tree, &builder.to_freeze) {
        if (!restrict_mount(*tree, MOUNT_ATTR_RDONLY, 0))
            return error_set(err, errno, "make a directory read-only");
        fd_drop(tree);
    }
    umask(callers_mask);
    return true;
}

/* pivot_root(".", ".") stacks the old root on the new one, from where it can be detached. */
bool enter_root(struct launch *launch, struct error *err) {
    SCOPED_FD root = fd_take(&launch->root);
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0) return error_set(err, errno, "pivot_root");
    return umount2(".", MNT_DETACH) == 0 || error_set(err, errno, "detach the old root");
}
