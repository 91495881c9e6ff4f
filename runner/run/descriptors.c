#include "runner/run/descriptors.h"

#include "base/fd.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <limits.h>

/* `number` is what the program will know it by. */
static bool check_one(unsigned terminal_fds, int fd, int number, strings *delegated, struct error *err) {
    struct stat status;
    bool standard = number <= STDERR_FILENO;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &status) < 0)
        return error_set(err, 0, "--keep-fd %d: it is not open; open it in the caller", fd);
    if (S_ISDIR(status.st_mode) || flags & O_PATH)
        return error_set(
            err, 0,
            "descriptor %d is a directory or a path handle, which would lead out of the boundary; "
            "close it, and grant the path with --read or --write",
            number);
    if (standard && terminal_fds >> number & 1) return true;
    const char *kind = S_ISSOCK(status.st_mode)                ? "socket"
                       : S_ISCHR(status.st_mode) && isatty(fd) ? "terminal"
                                                               : NULL;
    if (!kind && !standard) kind = S_ISFIFO(status.st_mode) ? "pipe" : "file";
    if (kind) PUSH(delegated, text_format("fd %d (%s)", number, kind));
    return true;
}

bool descriptors_check(const struct invocation *invocation, strings *delegated, struct error *err) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (!check_one(invocation->terminal_fds, fd, fd, delegated, err)) return false;
    EACH (fd, &invocation->kept_fds)
        if (!check_one(invocation->terminal_fds, *fd, *fd, delegated, err)) return false;
    strings_sort_unique(delegated);
    return true;
}

static bool check_reach(const struct file_spec *files, int fd, int number, struct error *err) {
    char path[PATH_MAX] = "";
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_nlink ||
        (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return true;
    if (readlink(text_format("/proc/self/fd/%d", fd), path, sizeof path - 1) < 0)
        return error_set(err, errno, "examine descriptor %d", number);
    return !rules_holding(&files->write, path) || spec_access(files, path) == ACCESS_WRITE ||
           error_set(err, 0,
                     "descriptor %d is %s, which is denied or protected, but could be reopened for writing; "
                     "pipe it in instead",
                     number, path);
}

bool descriptors_check_reach(const struct spec *spec, struct error *err) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (!check_reach(&spec->files, fd, fd, err)) return false;
    EACH (fd, &spec->invocation.kept_fds)
        if (!check_reach(&spec->files, *fd, *fd, err)) return false;
    return true;
}

bool descriptors_check_received(const struct spec *spec, int fd, int number, strings *delegated,
                                struct error *err) {
    return check_one(0, fd, number, delegated, err) && check_reach(&spec->files, fd, number, err);
}
