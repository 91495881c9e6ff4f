/* Builds the new root from the plan's mount operations, and moves into it. */
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/launch/launch.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* One tmpfs holds every private directory and the new root's mount point. It is attached over the old /proc,
 * which no plan takes anything from, and goes away with the old root. */
static const char tmpfs_mount_point[] = "/proc";

/* A name in a directory that was reached without following any symlink. Nor is the name ever followed. */
struct entry {
    int directory;
    const char *name;
};

/* Operations come in order of path, so most share their directory with the one before. */
struct cursor {
    const char *path;
    int fd;
};

struct builder {
    struct launch *launch;
    struct cursor inside, outside;
    VEC(int) to_make_read_only; /* private mounts that turn read-only once they hold their mount points */
};

static int new_filesystem(const char *type, const char *option, const char *value, unsigned attributes) {
    SCOPED_FD context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0 || (option && fsconfig(context, FSCONFIG_SET_STRING, option, value, 0) < 0) ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes | MOUNT_ATTR_NOSUID);
}

static bool restrict_mount(int mount_fd, unsigned attributes, unsigned recursive) {
    struct mount_attr change = {.attr_set = attributes};
    return mount_setattr(mount_fd, "", AT_EMPTY_PATH | recursive, &change, sizeof change) == 0;
}

/* A detached copy of an entry and of every mount beneath it, never less restricted than they are. */
static int clone_mount(struct entry entry, uint32_t flags) {
    unsigned attributes = MOUNT_ATTR_NOSUID | (flags & MOUNT_DEVICES ? 0 : MOUNT_ATTR_NODEV) |
                          (flags & MOUNT_READ_ONLY ? MOUNT_ATTR_RDONLY : 0) |
                          (flags & MOUNT_NO_EXEC ? MOUNT_ATTR_NOEXEC : 0);
    SCOPED_FD mount_fd =
        open_tree(entry.directory, entry.name,
                  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_RECURSIVE);
    return mount_fd >= 0 && restrict_mount(mount_fd, attributes, AT_RECURSIVE) ? fd_take(&mount_fd) : -1;
}

static bool give_to_user(const struct builder *builder, struct entry entry) {
    const struct launch_plan *plan = &builder->launch->plan;
    return !plan->switch_account ||
           fchownat(entry.directory, entry.name, plan->uid, plan->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Leaves alone whatever is there already. */
static bool make_node(const struct builder *builder, struct entry entry, mode_t mode) {
    int result = S_ISDIR(mode) ? mkdirat(entry.directory, entry.name, mode & ALLPERMS)
                               : mknodat(entry.directory, entry.name, mode, 0);
    return result == 0 ? give_to_user(builder, entry) : errno == EEXIST;
}

static struct entry node_of(const struct builder *builder, const struct mount_op *op) {
    return (struct entry){builder->launch->tmpfs, launch_plan_node_name(&builder->launch->plan, op)};
}

static int copy_new_node(const struct builder *builder, const struct mount_op *op, mode_t mode,
                         uint32_t flags) {
    struct entry node = node_of(builder, op);
    return make_node(builder, node, mode) ? clone_mount(node, flags) : -1;
}

static int copy_new_file(const struct builder *builder, const struct mount_op *op) {
    const struct bytes *content = op->content;
    struct entry node = node_of(builder, op);
    SCOPED_FD file = openat(node.directory, node.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return file >= 0 && fd_write_all(file, content->data, content->length)
               ? clone_mount(node, MOUNT_READ_ONLY)
               : -1;
}

/* `root` is the new root, or AT_FDCWD for the host's. */
static int open_directory(const struct builder *builder, int root, const char *path, bool create) {
    int fd = fd_open_exact(root, root == AT_FDCWD ? path : path[1] ? path + 1 : ".");
    if (fd >= 0 || errno != ENOENT || !create || !path[1]) return fd;
    SCOPED_FD parent = open_directory(builder, root, path_parent(path), true);
    struct entry entry = {parent, path_name(path)};
    return parent >= 0 && make_node(builder, entry, S_IFDIR | 0755) ? fd_open_exact(parent, entry.name) : -1;
}

/* Its directory is negative on failure. */
static struct entry locate(const struct builder *builder, struct cursor *cursor, int root, const char *path,
                           bool create) {
    const char *parent = path_parent(path);
    if (cursor->fd < 0 || !text_equal(cursor->path, parent)) {
        fd_drop(&cursor->fd);
        *cursor = (struct cursor){parent, open_directory(builder, root, parent, create)};
    }
    return (struct entry){cursor->fd, path_name(path)};
}

static int copy_from_host(struct builder *builder, const struct mount_op *op) {
    struct entry source = locate(builder, &builder->outside, AT_FDCWD, op->source, false);
    SCOPED_FD mount_fd = source.directory < 0 ? -1 : clone_mount(source, op->flags);
    struct stat status;
    if (mount_fd < 0 || fstat(mount_fd, &status) < 0) return -1;
    /* The plan was made for something else: it has been swapped since, perhaps for a symlink. */
    errno = ESTALE;
    return (status.st_mode & S_IFMT) == (op->mode & S_IFMT) ? fd_take(&mount_fd) : -1;
}

/* Before Linux 6.15 a mount has to be attached before a part of it can be copied. */
static int make_trace_buffer(const struct builder *builder) {
    const struct launch *launch = builder->launch;
    const struct bytes *head = &launch->plan.trace_buffer_head;
    SCOPED_FD system = new_filesystem("tmpfs", NULL, NULL, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    struct entry entry = {system, "trace"};
    if (system < 0 || mkdirat(launch->tmpfs, "trace", 0700) < 0) return -1;
    if (move_mount(system, "", launch->tmpfs, "trace", MOVE_MOUNT_F_EMPTY_PATH) < 0) return -1;
    SCOPED_FD file = openat(system, entry.name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || !fd_write_all(file, head->data, head->length)) return -1;
    if (ftruncate(file, launch->plan.trace_buffer_bytes) < 0) return -1;
    if (!give_to_user(builder, entry)) return -1;
    if (!send_message(launch, MESSAGE_TRACE_BUFFER, 0, file)) return -1;
    return clone_mount(entry, 0);
}

static int make_mount(struct builder *builder, const struct mount_op *op, struct entry target) {
    unsigned read_only = op->flags & MOUNT_READ_ONLY ? MOUNT_ATTR_RDONLY : 0;
    struct stat status;
    switch ((enum mount_kind)op->kind) {
    case MOUNT_HOST: return copy_from_host(builder, op);
    case MOUNT_PRIVATE: return copy_new_node(builder, op, op->mode, 0);
    case MOUNT_PROC:
        return new_filesystem("proc", NULL, NULL, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | read_only);
    case MOUNT_DEVPTS: return new_filesystem("devpts", "ptmxmode", "0666", MOUNT_ATTR_NOEXEC);
    case MOUNT_CGROUP:
        return new_filesystem("cgroup2", NULL, NULL,
                              MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
    case MOUNT_TRACE_BUFFER: return make_trace_buffer(builder);
    case MOUNT_FILE: return copy_new_file(builder, op);
    case MOUNT_AGAIN: return clone_mount(target, op->flags);
    case MOUNT_MASK:
        if (fstatat(target.directory, target.name, &status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
        /* Git passes over a socket, but fails on a file that it cannot read. */
        return copy_new_node(builder, op,
                             S_ISDIR(status.st_mode) || S_ISSOCK(status.st_mode) ? status.st_mode & S_IFMT
                                                                                 : S_IFREG,
                             MOUNT_READ_ONLY);
    case MAKE_DIRECTORY:
    case MAKE_FILE:
    case MAKE_SYMLINK:
    case MOUNT_KIND_COUNT: break;
    }
    errno = EINVAL;
    return -1;
}

static bool attach(struct builder *builder, const struct mount_op *op, struct entry target) {
    SCOPED_FD mount_fd = make_mount(builder, op, target);
    if (mount_fd < 0 || move_mount(mount_fd, "", target.directory, target.name, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return false;
    if (builder->launch->root < 0 && (builder->launch->root = fcntl(mount_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    if (op->kind == MOUNT_PRIVATE && op->flags & MOUNT_READ_ONLY)
        PUSH(&builder->to_make_read_only, fd_take(&mount_fd));
    return true;
}

static bool makes_entry(enum mount_kind kind) {
    return kind == MAKE_DIRECTORY || kind == MAKE_FILE || kind == MAKE_SYMLINK;
}

static bool make_entry(const struct builder *builder, const struct mount_op *op, struct entry entry) {
    if (op->kind == MAKE_DIRECTORY) return make_node(builder, entry, op->mode);
    if (op->kind == MAKE_SYMLINK)
        return symlinkat(op->source, entry.directory, entry.name) == 0 || errno == EEXIST;
    SCOPED_FD file = openat(entry.directory, entry.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return file >= 0 && fd_write_all(file, op->source, strlen(op->source)) && give_to_user(builder, entry);
}

/* If init cannot reach a path with its capabilities, neither can the program, which has none. */
static bool is_out_of_reach(struct entry entry) {
    struct stat status;
    if (entry.directory >= 0 && fstatat(entry.directory, entry.name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return false;
    return errno == ENOENT || errno == EACCES;
}

static bool apply_op(struct builder *builder, const struct mount_op *op) {
    const struct launch *launch = builder->launch;
    bool create = op->flags & MOUNT_CREATE;
    struct entry target = launch->root < 0
                              ? (struct entry){launch->tmpfs, "root"}
                              : locate(builder, &builder->inside, launch->root, op->path, create);
    if (op->flags & MOUNT_IF_PRESENT && is_out_of_reach(target)) return true;
    if (target.directory < 0) return false;
    if (makes_entry(op->kind)) return make_entry(builder, op, target);
    if (create && !make_node(builder, target, S_ISDIR(op->mode) ? S_IFDIR | 0755 : S_IFREG | 0444))
        return false;
    return attach(builder, op, target);
}

bool mount_tmpfs(struct launch *launch, struct error *err) {
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_set(err, errno, "make the mounts private");
    int tmpfs = launch->tmpfs = new_filesystem("tmpfs", "mode", "0700", MOUNT_ATTR_NODEV);
    if (tmpfs < 0 || move_mount(tmpfs, "", AT_FDCWD, tmpfs_mount_point, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_set(err, errno, "tmpfs");
    if (mkdirat(tmpfs, "root", 0700) < 0) return error_set(err, errno, "tmpfs");
    return send_message(launch, MESSAGE_TMPFS, 0, tmpfs) || error_set(err, errno, "send the tmpfs");
}

/* It stays detached, so no rule of the policy's masks a part of it. */
bool mount_own_proc(struct launch *launch, struct error *err) {
    (void)launch;
    file_mediator.proc = new_filesystem("proc", NULL, NULL, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    return file_mediator.proc >= 0 || error_set_code(err, ERROR_PROC, errno, "proc");
}

static bool resize_tmpfs(int tmpfs, uintmax_t pages, uintmax_t files) {
    SCOPED_FD context = fspick(tmpfs, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    if (context < 0) return false;
    if (fsconfig(context, FSCONFIG_SET_STRING, "nr_blocks", text_format("%ju", pages), 0) < 0) return false;
    if (fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", text_format("%ju", files), 0) < 0) return false;
    return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0;
}

/* An empty file takes about a kibibyte of the kernel's memory, which the size does not count. */
bool limit_tmpfs(struct launch *launch, struct error *err) {
    const struct launch_plan *plan = &launch->plan;
    if (!plan->tmpfs_bytes) return true;
    uintmax_t pages = plan->tmpfs_bytes / (uintmax_t)getpagesize(),
              files = plan->tmpfs_bytes / 1024 + plan->mounts.count * 4;
    EACH (op, &plan->mounts)
        if (op->kind == MOUNT_FILE)
            pages += (op->content->length + (size_t)getpagesize() - 1) / (size_t)getpagesize();
    return resize_tmpfs(launch->tmpfs, pages ? pages : 1, files) || error_set(err, errno, "tmpfs");
}

bool build_root(struct launch *launch, struct error *err) {
    struct builder builder = {.launch = launch, .inside.fd = -1, .outside.fd = -1};
    mode_t callers_mask = umask(0);
    launch->root = -1;
    EACH (op, &launch->plan.mounts)
        if (!apply_op(&builder, op))
            return error_set_code(err, op->kind == MOUNT_PROC ? ERROR_PROC : ERROR_OTHER, errno, "%s",
                                  op->path);
    EACH (mount_fd, &builder.to_make_read_only) {
        if (!restrict_mount(*mount_fd, MOUNT_ATTR_RDONLY, 0))
            return error_set(err, errno, "make a directory read-only");
        fd_drop(mount_fd);
    }
    fd_drop(&builder.inside.fd);
    fd_drop(&builder.outside.fd);
    fd_drop(&launch->tmpfs);
    umask(callers_mask);
    return true;
}

/* pivot_root(".", ".") stacks the old root on the new one, from where it can be detached. */
bool enter_root(struct launch *launch, struct error *err) {
    SCOPED_FD root = fd_take(&launch->root);
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0) return error_set(err, errno, "pivot_root");
    return umount2(".", MNT_DETACH) == 0 || error_set(err, errno, "detach the old root");
}
