#include "backends/linux/no_namespaces/rundir.h"

#include "base/fd.h"
#include "base/os/random.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "shim/trace_buffer.h"

#include <fcntl.h>
#include <sys/file.h>

/* The paths of Unix sockets and of the shim's board have to fit beneath it. */
enum { MAX_BASE_LENGTH = 64, MAX_RUNS = 65536 };
enum { MAX_ATTEMPTS = 5000, RETRY_MICROSECONDS = 2000 };

static bool is_ours(const struct stat *status) {
    return S_ISDIR(status->st_mode) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* The first is for a container, where aasm-oci has mounted it. */
const char *scratch_find_parent(void) {
    const char *const bases[] = {SHIM_DIRECTORY, getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT(bases); i++) {
        struct place base = bases[i] && *bases[i] == '/' ? place_resolve(bases[i]) : (struct place){0};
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

bool scratch_name(const char *parent, const struct account *account, struct scratch *out, struct error *err) {
    const char *random = random_hex(12);
    if (!random) return error_set(err, errno, "getrandom");
    const char *path = path_join(parent, random);
    *out = (struct scratch){parent, path, path_join(path, "home"), path_join(path, "tmp"), *account, -1};
    return true;
}

static int open_directory(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Whoever holds a directory's lock is the only one who may remove it. -1, with ENOENT if it was removed
 * first. */
static int take_directory(int parent, const char *name) {
    SCOPED_FD run = open_directory(parent, name);
    struct stat held, named;
    if (run < 0 || flock(run, LOCK_EX | LOCK_NB) < 0 || fstat(run, &held) < 0 ||
        fstatat(parent, name, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    errno = ENOENT;
    return held.st_dev == named.st_dev && held.st_ino == named.st_ino ? fd_take(&run) : -1;
}

static void sweep(int parent, const char *path) {
    strings names = {0};
    if (!directory_names(path, MAX_RUNS, &names)) return;
    EACH (name, &names) {
        SCOPED_FD run = take_directory(parent, *name);
        if (run >= 0) remove_tree(parent, *name);
    }
}

/* Until it is locked, another run's sweep can take it for a leftover. */
static int make_directory(int parent, const char *name) {
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        if (attempt) usleep(RETRY_MICROSECONDS);
        if (mkdirat(parent, name, 0700) < 0 && (errno != EEXIST || !attempt)) break;
        int run = take_directory(parent, name);
        if (run >= 0 || (errno != ENOENT && errno != EWOULDBLOCK)) return run;
    }
    return -1;
}

static bool hand_over(const struct scratch *scratch, const char *name) {
    const struct account *account = &scratch->account;
    return !account->switched ||
           fchownat(scratch->fd, name, account->uid, account->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool add_directory(const struct scratch *scratch, const char *name) {
    return mkdirat(scratch->fd, name, 0700) == 0 && hand_over(scratch, name);
}

/* Another user's program has to pass through both, and can list neither. */
bool scratch_create(struct scratch *scratch, struct error *err) {
    struct stat status;
    if (mkdir(scratch->parent, 0711) < 0 && errno != EEXIST)
        return error_set(err, errno, "create %s", scratch->parent);
    SCOPED_FD parent = open_directory(AT_FDCWD, scratch->parent);
    if (parent < 0 || fstat(parent, &status) < 0) return error_set(err, errno, "open %s", scratch->parent);
    if (!is_ours(&status)) return error_set(err, 0, "%s is not ours alone; set TMPDIR", scratch->parent);
    sweep(parent, scratch->parent);
    scratch->fd = make_directory(parent, path_name(scratch->path));
    return (scratch->fd >= 0 &&
            (!scratch->account.switched || (fchmod(parent, 0711) == 0 && fchmod(scratch->fd, 0711) == 0)) &&
            add_directory(scratch, "home") && add_directory(scratch, "tmp")) ||
           error_set(err, errno, "create %s", scratch->path);
}

/* The name within the scratch; or NULL, with EEXIST if a link or a file is in the way. */
static const char *make_way(const struct scratch *scratch, const char *path) {
    const char *name = path + strlen(scratch->path) + 1;
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        const char *directory = text_slice(name, (size_t)(slash - name));
        struct stat status;
        if (fstatat(scratch->fd, directory, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (!add_directory(scratch, directory)) return NULL;
        } else if (!S_ISDIR(status.st_mode)) {
            errno = EEXIST;
            return NULL;
        }
    }
    return name;
}

bool scratch_add_file(const struct scratch *scratch, const char *path, struct bytes content,
                      struct error *err) {
    const char *name = make_way(scratch, path);
    SCOPED_FD file = name ? openat(scratch->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    return (file < 0 ? errno == EEXIST
                     : fd_write_all(file, content.data, content.length) && hand_over(scratch, name)) ||
           error_set(err, errno, "create %s", path);
}

bool scratch_add_link(const struct scratch *scratch, const char *path, const char *target,
                      struct error *err) {
    const char *name = make_way(scratch, path);
    return (name && symlinkat(target, scratch->fd, name) == 0) || errno == EEXIST ||
           error_set(err, errno, "create %s", path);
}

void scratch_remove(struct scratch *scratch) {
    SCOPED_FD parent = scratch->fd >= 0 ? openat(scratch->fd, "..", O_PATH | O_CLOEXEC) : -1;
    if (parent >= 0) remove_tree(parent, path_name(scratch->path));
    fd_drop(&scratch->fd);
}
