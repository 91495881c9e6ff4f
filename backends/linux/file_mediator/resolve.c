#include "backends/linux/file_mediator/resolve.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/execs.h"
#include "backends/linux/file_mediator/guest.h"
#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/recording.h"
#include "backends/linux/file_mediator/redirects.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define DELETED " (deleted)"

enum { MAX_SERVER_DEPTH = 4, MAX_LINKS = 40, PROC_ROOT_INODE = 1, MOUNT_FOLLOWS_NO_SYMLINK = 0x2000 };

static void close_kept(void *fd) { close(*(int *)fd); }

int keep_fd(int fd) {
    if (fd >= 0) arena_on_free(close_kept, memcpy(NEW(int), &fd, sizeof fd));
    return fd;
}

const char *path_of_fd(int fd) { return text_format("%d", fd); }

int reopen_fd(int fd, int flags) {
    int opened = open(path_of_fd(fd), flags | O_CLOEXEC | O_NOCTTY, 0);
    if (opened >= 0 && flags & O_ACCMODE) recording_note_writer(opened);
    return opened;
}

static const char *read_link(int directory, const char *name) {
    char text[PATH_MAX];
    ssize_t length = readlinkat(directory, name, text, sizeof text);
    if (length == sizeof text) errno = ENAMETOOLONG;
    return length < 0 || length == sizeof text ? NULL : text_slice(text, (size_t)length);
}

static const char *real_path_of(int fd) { return read_link(AT_FDCWD, path_of_fd(fd)); }

static struct target failure(int errnum) { return (struct target){.errnum = errnum}; }

/* For what has no real path within PATH_MAX, and lies in or at `directory`. */
static struct target too_deep(int directory) {
    SCOPED_FD above = -1;
    const char *path = real_path_of(directory);
    while (!path && errno == ENAMETOOLONG) {
        int parent = openat(above < 0 ? directory : above, "..", O_PATH | O_CLOEXEC);
        fd_drop(&above);
        above = parent;
        if (above < 0) break;
        path = real_path_of(above);
    }
    return (struct target){.errnum = ENAMETOOLONG, .is_too_deep = !path || area_of(path) & RULE_MEDIATED};
}

pid_t process_of_path(const char *path) {
    const char *rest = text_after(path, "/proc/");
    return rest ? (pid_t)strtol(rest, NULL, 10) : 0;
}

bool is_own_thread(pid_t id) {
    if (execs_is_starting(id)) return true;
    return faccessat(file_mediator.proc, text_format("self/task/%d", id), F_OK, 0) == 0 || errno != ENOENT;
}

/* If the file still has the name that the kernel gives it, it is opened by that name, and so through the
 * sandbox's own mounts. */
static bool open_by_name(const char *path, const struct stat *expected, struct target *out) {
    *out = (struct target){.path = path, .directory = -1};
    out->file = *path == '/' ? keep_fd(fd_open_exact(AT_FDCWD, path)) : -1;
    if (out->file < 0 || fstat(out->file, &out->status) < 0) return false;
    return out->status.st_dev == expected->st_dev && out->status.st_ino == expected->st_ino;
}

/* A guest's file server has our root a few directories down. Any name that leads to the same inode will do,
 * since it is that name which is then judged and used. */
static bool open_by_servers_name(const char *path, const struct stat *expected, struct target *out) {
    static int depth;
    for (int tries = 0; serves_guest() && *path == '/' && tries <= MAX_SERVER_DEPTH; tries++) {
        const char *rest = path;
        for (int i = 0; i < depth && *rest; i++) rest = strchrnul(rest + 1, '/');
        if (open_by_name(*rest ? rest : "/", expected, out)) return true;
        depth = (depth + 1) % (MAX_SERVER_DEPTH + 1);
    }
    return false;
}

/* 0 on failure. */
static uint64_t mount_of(int fd) {
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0) return 0;
    return status.stx_mask & STATX_MNT_ID ? status.stx_mnt_id : 0;
}

bool is_on_root_mount(int file) {
    SCOPED_FD root = open("/", O_PATH | O_CLOEXEC);
    uint64_t mount = mount_of(file);
    return mount && mount == mount_of(root);
}

/* Whether `file` was opened through the mount that we have at `path`, or as near to it as we can get. */
static bool is_on_our_mount(int file, const char *path) {
    SCOPED_FD nearest = fd_open_exact(AT_FDCWD, path);
    while (nearest < 0 && path[1]) {
        path = path_parent(path);
        nearest = fd_open_exact(AT_FDCWD, path);
    }
    uint64_t mount = mount_of(file);
    return mount && mount == mount_of(nearest);
}

/* If its new name is not known, it stays on the server's mount, and so can only be read. */
static struct target deleted_for_server(struct target target) {
    const char *path = target.path + strlen(GUEST_ROOT), *new_name = guest_new_name(path, &target.status);
    struct target moved = {.path = new_name,
                           .directory = -1,
                           .file = new_name ? keep_fd(fd_open_exact(AT_FDCWD, new_name)) : -1};
    if (moved.file >= 0 && fstat(moved.file, &moved.status) == 0 && S_ISREG(moved.status.st_mode) &&
        (!target.status.st_nlink || moved.status.st_ino == target.status.st_ino))
        return moved;
    target.path = path;
    return target;
}

/* A link in procfs, such as fd/3. Its descriptor may be swapped meanwhile, so each result comes from one open
 * file. */
static struct target from_magic_link(int directory, const char *name) {
    struct target target;
    struct stat status;
    const char *path = read_link(directory, name);
    if (!path || fstatat(directory, name, &status, 0) < 0) return failure(errno);
    if ((serves_guest() ? open_by_servers_name : open_by_name)(path, &status, &target)) return target;
    target = (struct target){.directory = -1, .file = keep_fd(openat(directory, name, O_PATH | O_CLOEXEC))};
    if (target.file < 0 || fstat(target.file, &target.status) < 0) return failure(errno);
    path = real_path_of(target.file);
    if (!path) return failure(errno);
    if (*path != '/' || text_after(path, "/memfd:")) return target;
    target.deleted = text_ends_with(path, DELETED);
    target.path = text_slice(path, strlen(path) - (target.deleted ? strlen(DELETED) : 0));
    if (target.deleted && serves_guest() && text_after(target.path, GUEST_ROOT "/"))
        return deleted_for_server(target);
    target.foreign = !is_on_our_mount(target.file, target.deleted ? path_parent(path) : path);
    return target;
}

struct target resolve_descriptor(const struct call *call, int number) {
    AS_INSPECTOR(call);
    const struct target target = from_magic_link(file_mediator.proc, caller_descriptor_entry(call, number));
    return target.errnum == ENOENT ? failure(EBADF) : target;
}

int resolve_directory(struct target *target) {
    if (target->directory >= 0) return 0;
    target->name = path_name(target->path);
    target->directory = keep_fd(fd_open_exact(AT_FDCWD, path_parent(target->path)));
    return target->directory < 0 ? errno : 0;
}

struct walk {
    const struct call *call;
    int directory; /* AT_FDCWD while `rest` is absolute */
    const char *rest;
    bool creates;       /* the call is an open with O_CREAT */
    bool redirects_end; /* a path that ends at a redirected one is redirected too */
    bool redirected;
    unsigned link_count;
    strings links;
};

static void enter(struct walk *walk, int directory, const char *rest) {
    fd_drop(&walk->directory);
    walk->directory = directory;
    walk->rest = rest + strspn(rest, "/");
}

/* Where the last component starts. */
static const char *last_component(const char *path) {
    const char *end = path + strlen(path);
    while (end > path && end[-1] == '/') end--;
    while (end > path && end[-1] != '/') end--;
    return end;
}

/* If a symlink comes before the crossing, the walk gets here again once it has followed that. */
static void redirect(struct walk *walk) {
    if (!file_mediator.plan->guard.redirects.count) return;
    const char *start = *walk->rest == '/' ? "/" : real_path_of(walk->directory);
    const struct crossing crossing =
        start ? redirects_find(start, walk->rest, walk->redirects_end) : (struct crossing){0};
    if (!crossing.redirect) return;
    const char *way = text_slice(walk->rest, crossing.length), *after = walk->rest + crossing.length;
    if (*way && !text_equal(way, crossing.redirect->from)) {
        SCOPED_FD reached = fd_open_exact(walk->directory, way);
        if (reached < 0) return;
    }
    if (!redirects_prepare(crossing.redirect)) return;
    walk->rest = text_format("%s%s%s", crossing.instead, *way ? "" : "/", after);
    walk->redirected = true;
}

/* Most paths have no symlink before their last component, and then one call gets there. Returns 0 or an
 * errno, and otherwise leaves the walk to go on one component at a time. */
static int skip_to_last(struct walk *walk) {
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    redirect(walk);
    const char *last = last_component(walk->rest);
    int fd = -1;
    if (last > walk->rest) {
        fd = (int)syscall(SYS_openat2, walk->directory, text_slice(walk->rest, (size_t)(last - walk->rest)),
                          &how, sizeof how);
        if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) return errno;
    }
    if (fd >= 0) enter(walk, fd, last);
    if (*walk->rest != '/') return 0;
    enter(walk, open("/", O_PATH | O_CLOEXEC), walk->rest);
    return walk->directory < 0 ? errno : 0;
}

enum link_kind { LINK_PLAIN, LINK_SELF, LINK_MAGIC, LINK_NOT_FOLLOWED };

static enum link_kind kind_of_link(int directory, const char *name, const struct stat *status) {
    struct statfs system;
    if (fstatfs(directory, &system) < 0 || system.f_flags & MOUNT_FOLLOWS_NO_SYMLINK)
        return LINK_NOT_FOLLOWED;
    if (system.f_type != PROC_SUPER_MAGIC) return LINK_PLAIN;
    if (status->st_ino != PROC_ROOT_INODE) return LINK_MAGIC;
    return text_equal(name, "self") || text_equal(name, "thread-self") ? LINK_SELF : LINK_PLAIN;
}

/* The kernel would let us follow our own links, and those that the caller's own Landlock domain keeps from
 * it. */
static bool may_follow_magic(const struct call *call, const char *directory) {
    pid_t owner = process_of_path(directory);
    if (!text_after(directory, "/proc/") || (owner && is_own_thread(owner))) return false;
    return !call->landlock_domain || owner == caller_process(call);
}

/* fs.protected_symlinks may be on, and then the kernel refuses us too. */
static bool may_follow_last(int directory, const struct stat *status, const char *name) {
    bool is_shared = (status->st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH);
    return !is_shared || faccessat(directory, name, F_OK, AT_EACCESS) == 0 || errno != EACCES;
}

static const char *text_of_link(const struct walk *walk, enum link_kind kind, const char *name) {
    if (kind == LINK_PLAIN) return read_link(walk->directory, name);
    pid_t process = caller_process(walk->call);
    if (process < 0) return NULL;
    return text_equal(name, "self") ? text_format("%d", process)
                                    : text_format("%d/task/%d", process, notif_thread(&walk->call->notif));
}

/* Returns 0, an errno, or ANSWERED if the link was the path's end and `out` has been set. */
static int follow(struct walk *walk, const char *name, const char *after, struct target *out) {
    struct stat status;
    const char *directory = real_path_of(walk->directory);
    if (!directory || fstat(walk->directory, &status) < 0) return errno;
    enum link_kind kind = kind_of_link(walk->directory, name, &status);
    if (++walk->link_count > MAX_LINKS || kind == LINK_NOT_FOLLOWED) return ELOOP;
    if (kind == LINK_MAGIC && !may_follow_magic(walk->call, directory)) return EACCES;
    if (!after[strspn(after, "/")] && !may_follow_last(walk->directory, &status, name)) return EACCES;
    if (kind == LINK_MAGIC && !after[strspn(after, "/")]) {
        *out = from_magic_link(walk->directory, name);
        if (*after && !out->errnum && !S_ISDIR(out->status.st_mode)) return ENOTDIR;
        return ANSWERED;
    }
    if (kind == LINK_MAGIC) {
        enter(walk, openat(walk->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC), after);
        return walk->directory < 0 ? errno : skip_to_last(walk);
    }
    const char *text = text_of_link(walk, kind, name);
    if (!text) return errno;
    PUSH(&walk->links, path_join(directory, name));
    walk->rest = text_format("%s%s", text, after);
    return skip_to_last(walk);
}

/* The path ends in `.` or `..`, or is `/`. */
static struct target directory_itself(const struct walk *walk, const char *name) {
    struct target target = {.directory = -1,
                            .file = keep_fd(openat(walk->directory, *name ? name : ".", O_PATH | O_CLOEXEC))};
    if (target.file < 0 || fstat(target.file, &target.status) < 0) return failure(errno);
    target.path = real_path_of(target.file);
    return target.path ? target : too_deep(target.file);
}

/* Returns 0 or an errno. An absent entry is no failure. */
static int examine(int directory, const char *name, enum lookup lookup, struct target *out) {
    *out = (struct target){.file = -1};
    if (lookup == LOOKUP_NAME)
        return fstatat(directory, name, &out->status, AT_SYMLINK_NOFOLLOW) == 0 || errno == ENOENT ? 0
                                                                                                   : errno;
    out->file = keep_fd(openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (out->file < 0) return errno == ENOENT ? 0 : errno;
    return fstat(out->file, &out->status) == 0 ? 0 : errno;
}

static struct target finish(struct walk *walk, const char *name, struct target target) {
    const char *directory = real_path_of(walk->directory);
    if (!directory) return too_deep(walk->directory);
    target.path = path_join(directory, name);
    target.name = walk->rest;
    target.directory = keep_fd(fd_take(&walk->directory));
    return strlen(target.path) < PATH_MAX ? target : too_deep(target.directory);
}

static struct target walk_to_end(struct walk *walk, enum lookup lookup) {
    int errnum = skip_to_last(walk);
    while (!errnum) {
        const char *after = strchrnul(walk->rest, '/'),
                   *name = text_slice(walk->rest, (size_t)(after - walk->rest));
        bool is_last = !after[strspn(after, "/")];
        struct target target;
        if (is_last && (!*name || text_equal(name, ".") || text_equal(name, "..")))
            return directory_itself(walk, name);
        errnum = examine(walk->directory, name, is_last ? lookup : LOOKUP_NAME, &target);
        if (is_last && *after && walk->creates && errnum != EACCES) return failure(EISDIR);
        if (errnum) break;
        bool follows = !is_last || lookup == LOOKUP_FOLLOW || (lookup == LOOKUP_FILE && *after);
        if (S_ISLNK(target.status.st_mode) && follows) {
            errnum = follow(walk, name, after, &target);
            if (errnum == ANSWERED) return target;
        } else if (is_last) {
            bool is_not_directory =
                *after && lookup != LOOKUP_NAME && target.status.st_mode && !S_ISDIR(target.status.st_mode);
            return is_not_directory ? failure(ENOTDIR) : finish(walk, name, target);
        } else {
            enter(walk, openat(walk->directory, name, O_PATH | O_NOFOLLOW | O_DIRECTORY | O_CLOEXEC), after);
            errnum = walk->directory < 0 ? errno : 0;
        }
    }
    return failure(errnum);
}

/* Programs such as `mkdir -p` walk a path with these, one name at a time, and may be on their way to a grant.
 * They get the host's directory, from which each name is then redirected. */
static bool is_step_of_a_walk(const struct call *call) {
    if (call->kind == CALL_CHDIR) return true;
    return call->kind == CALL_OPEN && (call->flags & (O_PATH | O_NOFOLLOW)) == (O_PATH | O_NOFOLLOW);
}

/* It may have a procfs of its own, in which it opens its descriptors again by their numbers. */
static bool names_a_descriptor(const struct target *directory, const char *path) {
    struct statfs system;
    return !path[strspn(path, "0123456789")] && strlen(path) < sizeof "2147483647" - 1 &&
           fstatfs(directory->file, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static struct target resolve_for_server(struct walk *walk, int directory, enum lookup lookup) {
    struct target start = resolve_descriptor(walk->call, directory);
    if (start.errnum) return start;
    if (names_a_descriptor(&start, walk->rest)) {
        start = resolve_descriptor(walk->call, (int)strtol(walk->rest, NULL, 10));
        start.is_reopened = true;
        return start;
    }
    if (!start.path || start.foreign || start.deleted) return failure(start.deleted ? ENOENT : EACCES);
    walk->directory = fcntl(start.file, F_DUPFD_CLOEXEC, 0);
    return walk->directory < 0 ? failure(errno) : walk_to_end(walk, lookup);
}

/* The program cannot change its root, so an absolute path starts at ours. */
struct target resolve_target(const struct call *call, int directory, const char *path, enum lookup lookup) {
    struct walk walk = {call, AT_FDCWD, path,
                        .creates = call->kind == CALL_OPEN && (call->flags & (O_PATH | O_CREAT)) == O_CREAT,
                        .redirects_end = lookup != LOOKUP_NAME && !is_step_of_a_walk(call)};
    bool is_servers = *path != '/' && serves_guest();
    if (*path != '/' && !is_servers) {
        AS_INSPECTOR(call);
        walk.directory = openat(file_mediator.proc, caller_descriptor_entry(call, directory),
                                O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (walk.directory < 0) return failure(errno == ENOENT ? EBADF : errno);
    }
    struct target target =
        is_servers ? resolve_for_server(&walk, directory, lookup) : walk_to_end(&walk, lookup);
    target.links = walk.links;
    target.redirected = walk.redirected;
    fd_drop(&walk.directory);
    return target;
}
