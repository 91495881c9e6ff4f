/* Hooks for the calls that name a file. An optional argument is always read and passed on, which the calling
 * conventions allow. */
#include "base/os/raw_syscall.h"
#include "shim/shim.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

/* The memory devices are /dev/null, /dev/zero, /dev/urandom and the like. */
enum { MEMORY_DEVICES_MAJOR = 1, MAJOR_SHIFT = 8, TEMPLATE_LETTERS = 6 };

bool open_never_waits(int directory, const char *path, int flags) {
    struct stat status;
    if (flags & (O_NONBLOCK | O_DIRECTORY) || (flags & O_CREAT && flags & O_EXCL)) return true;
    if (note_is_filtered()) return false;
    status.st_mode = 0;
    status.st_rdev = 0;
    long result = -EINTR;
    while (result == -EINTR) result = raw_syscall(SYS_newfstatat, directory, (long)path, (long)&status, 0, 0);
    if (result < 0) return true;
    if (S_ISCHR(status.st_mode)) return status.st_rdev >> MAJOR_SHIFT == MEMORY_DEVICES_MAJOR;
    return !S_ISFIFO(status.st_mode) && !S_ISBLK(status.st_mode);
}

/* The attempt that failed has filled in the template. Always true. */
static bool restore_template(char *path, int suffix_length) {
    char *end = path + length_of(path, SIZE_MAX) - suffix_length;
    for (int i = 1; i <= TEMPLATE_LETTERS; i++) end[-i] = 'X';
    return true;
}

/* For a function that cannot be called again: freopen closes its stream when it fails, and tmpfile ignores a
 * failure to remove its file. Returns whether `previous` has to be restored. */
static bool block_signals(uint64_t *previous) {
    const uint64_t all = UINT64_MAX;
    if (note_is_filtered()) return false;
    return raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all, (long)previous, sizeof all, 0) == 0;
}

static void restore_signals(const uint64_t *previous) {
    raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)previous, 0, sizeof *previous, 0);
}

static enum action action_of_mode(const char *mode) {
    return *mode == 'r' && mode[1] != '+' && (!mode[1] || mode[2] != '+') ? ACTION_READ : ACTION_WRITE;
}

static void note_rename(int from_directory, const char *from, int to_directory, const char *to, int errnum) {
    note_path(ACTION_RENAME, from_directory, from, errnum);
    note_path(ACTION_CREATE, to_directory, to, errnum);
}

#define WITHOUT_SIGNALS_IF(blocks, name, parameters, arguments, note)                                        \
    EXPORTED(void *, name, parameters) {                                                                     \
        __typeof__(&hook_##name) next = NEXT(name);                                                          \
        uint64_t previous = 0;                                                                               \
        bool blocked = (blocks) && block_signals(&previous);                                                 \
        if (!next) errno = ENOSYS;                                                                           \
        void *result = next ? next arguments : NULL;                                                         \
        int errnum = result ? 0 : errno;                                                                     \
        if (blocked) restore_signals(&previous);                                                             \
        note;                                                                                                \
        return result;                                                                                       \
    }

#define INT_HOOK(...) HOOK_RESTARTING_IF(true, int, -1, __VA_ARGS__)
#define UNRECORDED (void)errnum
#define HERE(action) note_path(action, AT_FDCWD, path, errnum)
#define AT(action) note_path(action, directory, path, errnum)

struct path_function {
    int (*next)(long first, const char *path, long third);
    long first, third;
    int *result;
};

static int call_with(const void *context, const char *path) {
    const struct path_function *function = context;
    do *function->result = function->next(function->first, path, function->third);
    while (*function->result < 0 && errno == EINTR);
    return *function->result < 0 ? errno : 0;
}

static int call_redirected(int (*next)(long, const char *, long), long first, const char *path, long third) {
    int result = -1, before = errno;
    const struct path_function function = {next, first, third, &result};
    int errnum = next ? call_with(&function, path) : ENOSYS;
    if (errnum == REDIRECT_ERRNO) errnum = redirect_path(call_with, &function, path);
    errno = errnum ? errnum : before;
    return result;
}

static int next_chdir(long unused, const char *path, long unused_too);

EXPORTED(int, chdir, (const char *path)) {
    int result = call_redirected(NEXT(chdir) ? next_chdir : NULL, 0, path, 0);
    note_path(ACTION_READ, AT_FDCWD, path, result ? errno : 0);
    return result;
}

static int next_chdir(long unused, const char *path, long unused_too) {
    (void)unused, (void)unused_too;
    return NEXT(chdir)(path);
}

EXPORTED(int, inotify_add_watch, (long fd, const char *path, long mask)) {
    return call_redirected(NEXT(inotify_add_watch), fd, path, mask);
}

/* clang-format off */
#define OPEN(name) HOOK_RESTARTING_IF(open_never_waits(AT_FDCWD, path, flags), int, -1, name, (const char *path, int flags, mode_t mode), (path, flags, mode), HERE(action_of_flags(flags)))
#define OPEN_AT(name) HOOK_RESTARTING_IF(open_never_waits(directory, path, flags), int, -1, name, (int directory, const char *path, int flags, mode_t mode), (directory, path, flags, mode), AT(action_of_flags(flags)))
OPEN(open) OPEN(open64) OPEN(__open_2) OPEN(__open64_2)
OPEN_AT(openat) OPEN_AT(openat64) OPEN_AT(__openat_2) OPEN_AT(__openat64_2)

#define CREAT(name) HOOK_RESTARTING_IF(open_never_waits(AT_FDCWD, path, 0), int, -1, name, (const char *path, mode_t mode), (path, mode), HERE(ACTION_WRITE))
CREAT(creat) CREAT(creat64)

#define STREAM(name) HOOK_RESTARTING_IF(open_never_waits(AT_FDCWD, path, 0), void *, NULL, name, (const char *path, const char *mode), (path, mode), HERE(action_of_mode(mode)))
#define REOPEN(name) WITHOUT_SIGNALS_IF(path && open_never_waits(AT_FDCWD, path, 0), name, (const char *path, const char *mode, void *stream), (path, mode, stream), HERE(action_of_mode(mode)))
#define TMPFILE(name) WITHOUT_SIGNALS_IF(true, name, (void), (), UNRECORDED)
STREAM(fopen) STREAM(fopen64) REOPEN(freopen) REOPEN(freopen64) TMPFILE(tmpfile) TMPFILE(tmpfile64)
HOOK_RESTARTING_IF(true, ssize_t, -1, readlink, (const char *path, char *out, size_t size), (path, out, size), HERE(ACTION_LOOK))
HOOK_RESTARTING_IF(true, void *, NULL, opendir, (const char *path), (path), HERE(ACTION_READ))

/* No argument of these is wider than a long, so passing on more than there are does no harm. */
#define PATH(name, action) INT_HOOK(name, (const char *path, long b, long c, long d, long e), (path, b, c, d, e), HERE(action))
#define PATH_AT(name, action) INT_HOOK(name, (int directory, const char *path, long c, long d, long e), (directory, path, c, d, e), AT(action))
PATH(stat, ACTION_LOOK) PATH(stat64, ACTION_LOOK) PATH(lstat, ACTION_LOOK) PATH(lstat64, ACTION_LOOK)
PATH(access, ACTION_LOOK) PATH(eaccess, ACTION_LOOK) PATH(euidaccess, ACTION_LOOK)
PATH_AT(fstatat, ACTION_LOOK) PATH_AT(fstatat64, ACTION_LOOK) PATH_AT(statx, ACTION_LOOK) PATH_AT(faccessat, ACTION_LOOK)

/* What programs that were built before glibc 2.33 call for stat. */
#define VERSIONED(name) INT_HOOK(name, (int version, const char *path, void *status), (version, path, status), HERE(ACTION_LOOK))
VERSIONED(__xstat) VERSIONED(__xstat64) VERSIONED(__lxstat) VERSIONED(__lxstat64)

PATH(truncate, ACTION_WRITE) PATH(truncate64, ACTION_WRITE)
PATH(chmod, ACTION_WRITE) PATH(chown, ACTION_WRITE) PATH(utimes, ACTION_WRITE)
PATH(lchmod, ACTION_WRITE) PATH(lchown, ACTION_WRITE) PATH(lutimes, ACTION_WRITE) PATH(utime, ACTION_WRITE)
PATH(setxattr, ACTION_WRITE) PATH(lsetxattr, ACTION_WRITE) PATH(removexattr, ACTION_WRITE) PATH(lremovexattr, ACTION_WRITE)
PATH_AT(fchmodat, ACTION_WRITE) PATH_AT(fchownat, ACTION_WRITE) PATH_AT(utimensat, ACTION_WRITE) PATH_AT(futimesat, ACTION_WRITE)
PATH(mkdir, ACTION_CREATE) PATH(mkfifo, ACTION_CREATE) PATH(mknod, ACTION_CREATE)
PATH_AT(mkdirat, ACTION_CREATE) PATH_AT(mkfifoat, ACTION_CREATE) PATH_AT(mknodat, ACTION_CREATE)
PATH(scandir, ACTION_READ) PATH(scandir64, ACTION_READ)
PATH(unlink, ACTION_REMOVE) PATH(rmdir, ACTION_REMOVE) PATH(remove, ACTION_REMOVE) PATH_AT(unlinkat, ACTION_REMOVE)

#define ONLY_RESTARTED(name) INT_HOOK(name, (long a, long b, long c, long d, long e), (a, b, c, d, e), UNRECORDED)
ONLY_RESTARTED(fchmod) ONLY_RESTARTED(fchown) ONLY_RESTARTED(futimens) ONLY_RESTARTED(futimes)
ONLY_RESTARTED(fsetxattr) ONLY_RESTARTED(fremovexattr) ONLY_RESTARTED(__xmknod) ONLY_RESTARTED(__xmknodat)
ONLY_RESTARTED(shm_open) ONLY_RESTARTED(shm_unlink) ONLY_RESTARTED(fexecve) ONLY_RESTARTED(execveat)
ONLY_RESTARTED(statfs) ONLY_RESTARTED(statfs64) ONLY_RESTARTED(statvfs) ONLY_RESTARTED(statvfs64)
ONLY_RESTARTED(__fxstatat) ONLY_RESTARTED(__fxstatat64) ONLY_RESTARTED(sem_unlink)
ONLY_RESTARTED(kill) ONLY_RESTARTED(killpg)
#define RESTARTED(type, failure, name) HOOK_RESTARTING_IF(true, type, failure, name, (long a, long b, long c, long d), (a, b, c, d), UNRECORDED)
RESTARTED(ssize_t, -1, readlinkat) RESTARTED(ssize_t, -1, __readlink_chk) RESTARTED(ssize_t, -1, __readlinkat_chk)
RESTARTED(ssize_t, -1, getxattr) RESTARTED(ssize_t, -1, lgetxattr) RESTARTED(ssize_t, -1, listxattr) RESTARTED(ssize_t, -1, llistxattr)
RESTARTED(void *, NULL, getcwd) RESTARTED(void *, NULL, __getcwd_chk) RESTARTED(void *, NULL, canonicalize_file_name) RESTARTED(void *, NULL, sem_open)

#define TEMPLATE(name, suffix_length) HOOK_RESTARTING_IF(restore_template(path, suffix_length), int, -1, name, (char *path, int b, int c), (path, b, c), HERE(ACTION_CREATE))
TEMPLATE(mkstemp, 0) TEMPLATE(mkstemp64, 0) TEMPLATE(mkostemp, 0) TEMPLATE(mkostemp64, 0)
TEMPLATE(mkstemps, b) TEMPLATE(mkstemps64, b) TEMPLATE(mkostemps, b) TEMPLATE(mkostemps64, b)
HOOK_RESTARTING_IF(restore_template(path, 0), void *, NULL, mkdtemp, (char *path), (path), HERE(ACTION_CREATE))

INT_HOOK(link, (const char *from, const char *path), (from, path), HERE(ACTION_CREATE))
INT_HOOK(symlink, (const char *target, const char *path), (target, path), HERE(ACTION_CREATE))
INT_HOOK(linkat, (int at, const char *from, int directory, const char *path, int flags), (at, from, directory, path, flags), AT(ACTION_CREATE))
INT_HOOK(symlinkat, (const char *target, int directory, const char *path), (target, directory, path), AT(ACTION_CREATE))

#define RENAME_AT(name) INT_HOOK(name, (int at, const char *from, int directory, const char *path, unsigned flags), (at, from, directory, path, flags), note_rename(at, from, directory, path, errnum))
INT_HOOK(rename, (const char *from, const char *path), (from, path), note_rename(AT_FDCWD, from, AT_FDCWD, path, errnum))
RENAME_AT(renameat) RENAME_AT(renameat2)
    /* clang-format on */
