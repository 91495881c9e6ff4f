#include "backends/linux/no_namespaces/rundir.h"

#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "shim/trace_buffer.h"

#include <fcntl.h>
#include <sys/file.h>

/* The paths of Unix sockets and of the shim's trace buffer have to fit beneath it. */
enum { MAX_BASE_LENGTH = 64 };
enum { MAX_RUNS = 100000, MAX_ATTEMPTS = 100, RETRY_MICROSECONDS = 2000 };

static bool is_ours(const struct stat *status) {
    return S_ISDIR(status->st_mode) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* SHIM_DIRECTORY is for a container, where aasm-oci has mounted it. */
const char *rundir_find_parent(void) {
    const char *const bases[] = {SHIM_DIRECTORY, getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT(bases); i++) {
        struct resolved_path base =
            bases[i] && *bases[i] == '/' ? resolve_path(bases[i]) : (struct resolved_path){0};
        struct stat status;
        /* LD_PRELOAD has no way to quote these. */
        if (!S_ISDIR(base.mode) || strlen(base.path) > MAX_BASE_LENGTH || strpbrk(base.path, " :$")) continue;
        const char *parent = path_join(base.path, text_format("aasm-%u", geteuid()));
        if (lstat(parent, &status) == 0 ? is_ours(&status) && access(parent, W_OK) == 0
                                        : access(base.path, W_OK) == 0)
            return parent;
    }
    return NULL;
}

static struct rundir rundir_at(const char *path, const struct account *account) {
    return (struct rundir){path_parent(path),
                           path,
                           path_join(path, "home"),
                           path_join(path, "tmp"),
                           path_join(path, "private"),
                           *account,
                           .fd = -1};
}

struct rundir rundir_name(const char *parent, const char *workdir, const struct account *account) {
    return rundir_at(text_format("%s/%08x", parent, text_hash(workdir)), account);
}

static int open_directory(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Whoever holds a directory's lock is the only one who may remove it. -1, with ENOENT if it was removed
 * first. */
static int lock_directory(int parent, const char *name) {
    SCOPED_FD run = open_directory(parent, name);
    struct stat held, named;
    if (run < 0 || flock(run, LOCK_EX | LOCK_NB) < 0) return -1;
    if (fstat(run, &held) < 0 || fstatat(parent, name, &named, AT_SYMLINK_NOFOLLOW) < 0) return -1;
    errno = ENOENT;
    return held.st_dev == named.st_dev && held.st_ino == named.st_ino ? fd_take(&run) : -1;
}

static void sweep(int parent, const char *path) {
    strings names = {0};
    if (!directory_names(path, SIZE_MAX, &names)) return;
    EACH (name, &names) {
        SCOPED_FD run = lock_directory(parent, *name);
        if (run >= 0) remove_tree(parent, *name);
    }
}

/* Until it is locked, another run's sweep can take it for a leftover. -1, with EEXIST if the name is
 * another run's. */
static int make_directory(int parent, const char *name) {
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        if (attempt) usleep(RETRY_MICROSECONDS);
        if (mkdirat(parent, name, 0700) < 0 && (errno != EEXIST || !attempt)) return -1;
        int run = lock_directory(parent, name);
        if (run >= 0 || (errno != ENOENT && errno != EWOULDBLOCK)) return run;
    }
    errno = EEXIST;
    return -1;
}

static bool give_to_user(const struct rundir *rundir, const char *name) {
    const struct account *account = &rundir->account;
    return !account->switched ||
           fchownat(rundir->fd, name, account->uid, account->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

bool rundir_share(const struct rundir *rundir, const char *name, mode_t mode) {
    return !rundir->has_many_users || fchmodat(rundir->fd, name, mode, 0) == 0;
}

static bool add_directory(const struct rundir *rundir, const char *name) {
    return mkdirat(rundir->fd, name, 0700) == 0 && give_to_user(rundir, name) &&
           (text_equal(name, "home") ||
            rundir_share(rundir, name, text_equal(name, "tmp") ? S_ISVTX | ACCESSPERMS : 0755));
}

/* Another user's program has to traverse the rundir and its parent, and can list neither. */
static bool set_up(const struct rundir *rundir, int parent) {
    if ((rundir->account.switched || rundir->has_many_users) &&
        (fchmod(parent, 0711) < 0 || fchmod(rundir->fd, 0711) < 0))
        return false;
    return add_directory(rundir, "home") && add_directory(rundir, "tmp") && add_directory(rundir, "private");
}

/* One that is not empty was made by a run that has been killed since our sweep. */
static bool take_name(struct rundir *rundir, int parent) {
    rundir->fd = make_directory(parent, path_name(rundir->path));
    if (rundir->fd >= 0 && set_up(rundir, parent)) return true;
    if (errno == EEXIST) fd_drop(&rundir->fd);
    return false;
}

bool rundir_create(struct rundir *rundir, struct error *err) {
    struct stat status;
    if (mkdir(rundir->parent, 0711) < 0 && errno != EEXIST)
        return error_set(err, errno, "create %s", rundir->parent);
    SCOPED_FD parent = open_directory(AT_FDCWD, rundir->parent);
    if (parent < 0 || fstat(parent, &status) < 0) return error_set(err, errno, "open %s", rundir->parent);
    if (!is_ours(&status)) return error_set(err, 0, "%s is not ours alone; set TMPDIR", rundir->parent);
    sweep(parent, rundir->parent);
    const struct rundir first = *rundir;
    for (int number = 2; !take_name(rundir, parent); number++) {
        if (errno != EEXIST || number > MAX_RUNS) return error_set(err, errno, "create %s", rundir->path);
        *rundir = rundir_at(text_format("%s-%d", first.path, number), &first.account);
        rundir->has_many_users = first.has_many_users;
    }
    return true;
}

/* Returns `path` relative to the rundir; or NULL, with EEXIST if a parent is a symlink or a file. */
static const char *make_parents(const struct rundir *rundir, const char *path) {
    const char *name = path + strlen(rundir->path) + 1;
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        const char *directory = text_slice(name, (size_t)(slash - name));
        struct stat status;
        if (fstatat(rundir->fd, directory, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (!add_directory(rundir, directory)) return NULL;
        } else if (!S_ISDIR(status.st_mode)) {
            errno = EEXIST;
            return NULL;
        }
    }
    return name;
}

bool rundir_add_file(const struct rundir *rundir, const char *path, struct bytes content, struct error *err) {
    const char *name = make_parents(rundir, path);
    SCOPED_FD file = name ? openat(rundir->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (file < 0) return errno == EEXIST || error_set(err, errno, "create %s", path);
    if (!fd_write_all(file, content.data, content.length) || !give_to_user(rundir, name) ||
        !rundir_share(rundir, name, 0644))
        return error_set(err, errno, "create %s", path);
    return true;
}

bool rundir_add_link(const struct rundir *rundir, const char *path, const char *target, struct error *err) {
    const char *name = make_parents(rundir, path);
    return (name && symlinkat(target, rundir->fd, name) == 0) || errno == EEXIST ||
           error_set(err, errno, "create %s", path);
}

void rundir_remove(struct rundir *rundir) {
    SCOPED_FD parent = rundir->fd >= 0 ? openat(rundir->fd, "..", O_PATH | O_CLOEXEC) : -1;
    if (parent >= 0) remove_tree(parent, path_name(rundir->path));
    fd_drop(&rundir->fd);
}
