/* Hooks for the calls that name a file. An optional argument is always read and passed on, which the calling
 * conventions allow. */
#include "shim/shim.h"

#include <sys/types.h>
#include <unistd.h>

static enum action action_of_mode(const char *mode) {
    return *mode == 'r' && mode[1] != '+' && (!mode[1] || mode[2] != '+') ? ACTION_READ : ACTION_WRITE;
}

static void note_rename(int from_directory, const char *from, int to_directory, const char *to, int errnum) {
    note_path(ACTION_RENAME, from_directory, from, errnum);
    note_path(ACTION_CREATE, to_directory, to, errnum);
}

#define INT_HOOK(...) HOOK(int, -1, __VA_ARGS__)
#define HERE(action) note_path(action, AT_FDCWD, path, errnum)
#define AT(action) note_path(action, directory, path, errnum)

/* clang-format off */
#define OPEN(name) INT_HOOK(name, (const char *path, int flags, mode_t mode), (path, flags, mode), HERE(action_of_flags(flags)))
#define OPEN_AT(name) INT_HOOK(name, (int directory, const char *path, int flags, mode_t mode), (directory, path, flags, mode), AT(action_of_flags(flags)))
OPEN(open) OPEN(open64) OPEN(__open_2) OPEN(__open64_2)
OPEN_AT(openat) OPEN_AT(openat64) OPEN_AT(__openat_2) OPEN_AT(__openat64_2)

#define STREAM(name) HOOK(void *, NULL, name, (const char *path, const char *mode, void *stream), (path, mode, stream), HERE(action_of_mode(mode)))
STREAM(fopen) STREAM(fopen64) STREAM(freopen) STREAM(freopen64)
HOOK(void *, NULL, realpath, (const char *path, char *out), (path, out), HERE(ACTION_LOOK))
HOOK(void *, NULL, __realpath_chk, (const char *path, char *out, size_t size), (path, out, size), HERE(ACTION_LOOK))
HOOK(ssize_t, -1, readlink, (const char *path, char *out, size_t size), (path, out, size), HERE(ACTION_LOOK))
HOOK(void *, NULL, opendir, (const char *path), (path), HERE(ACTION_READ))

/* No argument of these is wider than a long, so passing on more than there are does no harm. */
#define PATH(name, action) INT_HOOK(name, (const char *path, long b, long c), (path, b, c), HERE(action))
#define PATH_AT(name, action) INT_HOOK(name, (int directory, const char *path, long c, long d, long e), (directory, path, c, d, e), AT(action))
PATH(stat, ACTION_LOOK) PATH(stat64, ACTION_LOOK) PATH(lstat, ACTION_LOOK) PATH(lstat64, ACTION_LOOK)
PATH(access, ACTION_LOOK) PATH(eaccess, ACTION_LOOK) PATH(euidaccess, ACTION_LOOK) PATH(chdir, ACTION_READ)
PATH_AT(fstatat, ACTION_LOOK) PATH_AT(fstatat64, ACTION_LOOK) PATH_AT(statx, ACTION_LOOK) PATH_AT(faccessat, ACTION_LOOK)

/* What programs that were built before glibc 2.33 call for stat. */
#define VERSIONED(name) INT_HOOK(name, (int version, const char *path, void *status), (version, path, status), HERE(ACTION_LOOK))
VERSIONED(__xstat) VERSIONED(__xstat64) VERSIONED(__lxstat) VERSIONED(__lxstat64)

PATH(creat, ACTION_WRITE) PATH(creat64, ACTION_WRITE) PATH(truncate, ACTION_WRITE) PATH(truncate64, ACTION_WRITE)
PATH(chmod, ACTION_WRITE) PATH(chown, ACTION_WRITE) PATH(utimes, ACTION_WRITE)
PATH_AT(fchmodat, ACTION_WRITE) PATH_AT(fchownat, ACTION_WRITE) PATH_AT(utimensat, ACTION_WRITE)
PATH(mkdir, ACTION_CREATE) PATH(mkfifo, ACTION_CREATE) PATH(mkstemp, ACTION_CREATE) PATH(mkstemp64, ACTION_CREATE)
PATH(mkostemp, ACTION_CREATE) PATH(mkostemp64, ACTION_CREATE) PATH_AT(mkdirat, ACTION_CREATE)
PATH(unlink, ACTION_REMOVE) PATH(rmdir, ACTION_REMOVE) PATH(remove, ACTION_REMOVE) PATH_AT(unlinkat, ACTION_REMOVE)

INT_HOOK(link, (const char *from, const char *path), (from, path), HERE(ACTION_CREATE))
INT_HOOK(symlink, (const char *target, const char *path), (target, path), HERE(ACTION_CREATE))
INT_HOOK(linkat, (int at, const char *from, int directory, const char *path, int flags), (at, from, directory, path, flags), AT(ACTION_CREATE))
INT_HOOK(symlinkat, (const char *target, int directory, const char *path), (target, directory, path), AT(ACTION_CREATE))

#define RENAME_AT(name) INT_HOOK(name, (int at, const char *from, int directory, const char *path, unsigned flags), (at, from, directory, path, flags), note_rename(at, from, directory, path, errnum))
INT_HOOK(rename, (const char *from, const char *path), (from, path), note_rename(AT_FDCWD, from, AT_FDCWD, path, errnum))
RENAME_AT(renameat) RENAME_AT(renameat2)
    /* clang-format on */
