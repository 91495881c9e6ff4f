/* glibc's realpath calls readlink for each component, and gcc calls it for each place where a header could
 * be. With no mounts each readlink goes to the file mediator, which would be three quarters of a build's
 * trapped calls. So a path that is real already, and cannot be redirected, is checked here with calls that
 * are not trapped. */
#include "base/os/raw_syscall.h"
#include "shim/shim.h"

#include <linux/limits.h>
#include <sys/syscall.h>

/* The copy is on the stack. */
enum { MAX_CHECKED = 256, UNDECIDED = -1 };

static bool is_named(const char *component, const char *name) {
    while (*name && *component == *name) component++, name++;
    return !*name && (!*component || *component == '/');
}

static bool is_plain(const char *path) {
    if (!path || *path != '/' || length_of(path, MAX_CHECKED) == MAX_CHECKED) return false;
    for (const char *at = path; *at; at++) {
        if (*at != '/') continue;
        if (is_named(at + 1, "") || is_named(at + 1, ".") || is_named(at + 1, "..")) return false;
        if (is_named(at + 1, REDIRECTED_TMP) || is_named(at + 1, REDIRECTED_SHM)) return false;
    }
    return true;
}

/* Returns 0, ENOENT or UNDECIDED. `checked` gets as much of the path as was looked at. */
static int check(const char *path, char checked[MAX_CHECKED]) {
    char byte = *checked = '\0';
    for (size_t end = 0; path[end];) {
        do checked[end] = path[end];
        while (path[++end] && path[end] != '/');
        checked[end] = '\0';
        long result = raw_syscall(SYS_readlinkat, NOT_REDIRECTED, (long)checked, (long)&byte, 1, 0);
        if (result != -EINVAL) return result == -ENOENT ? ENOENT : UNDECIDED;
    }
    return 0;
}

/* As in glibc, a failure leaves in `out` the part of the path that is missing. */
static int shortcut(const char *path, char *out) {
    char checked[MAX_CHECKED];
    if (!out || !note_has_no_mounts() || !is_plain(path) || note_is_filtered()) return UNDECIDED;
    int errnum = check(path, checked);
    for (size_t i = 0; errnum != UNDECIDED && (!i || checked[i - 1]); i++) out[i] = checked[i];
    return errnum;
}

typedef char *realpath_function(const char *path, char *out, size_t size);

static char *resolve(realpath_function *next, const char *path, char *out, size_t size) {
    int errnum = size >= PATH_MAX ? shortcut(path, out) : UNDECIDED, before = errno;
    char *result = errnum ? NULL : out;
    if (errnum == UNDECIDED && !next) errnum = ENOSYS;
    while (errnum == UNDECIDED || errnum == EINTR) {
        result = next(path, out, size);
        errnum = result ? 0 : errno;
    }
    errno = errnum ? errnum : before;
    note_path(ACTION_LOOK, AT_FDCWD, path, errnum);
    return result;
}

EXPORTED(char *, realpath, (const char *path, char *out, size_t unused)) {
    (void)unused;
    return resolve(NEXT(realpath), path, out, PATH_MAX);
}

EXPORTED(char *, __realpath_chk, (const char *path, char *out, size_t size)) {
    return resolve(NEXT(__realpath_chk), path, out, size);
}
