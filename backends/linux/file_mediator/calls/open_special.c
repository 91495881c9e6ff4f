/* Opening a device, a FIFO or a file of procfs depends on who does it, and can block. */
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
#include "backends/linux/file_mediator/triage.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "base/path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

enum { TTY_MAJOR = 5, PTY_SLAVE_MAJOR = 136, STAT_BYTES = 1024 };

/* Such as the procfs of a chroot that lies in a grant. */
static bool is_in_another_procfs(const struct target *target) {
    struct statfs system;
    if (major(target->status.st_dev) || path_within(target->path, "/proc")) return false;
    return fstatfs(target->file, &system) < 0 || system.f_type == PROC_SUPER_MAGIC;
}

bool is_special(const struct target *target) {
    if (!target->path || target->foreign || path_within(target->path, "/proc")) return true;
    if (!S_ISREG(target->status.st_mode) && !S_ISDIR(target->status.st_mode)) return true;
    return is_in_another_procfs(target);
}

/* What `ps` reads. The kernel would let us open any of our own files. */
static bool is_public_about_init(const struct target *target) {
    static const char *const names[] = {"cgroup", "cmdline", "comm", "stat", "statm", "status", "task", NULL};
    const char *name = path_name(target->path);
    return words_find(names, name) >= 0 ||
           (S_ISDIR(target->status.st_mode) && !name[strspn(name, "0123456789")]);
}

/* Our own Landlock domain is wider than the program's, if we have one at all. */
static bool is_granted(const struct call *call, bool reading, bool writing) {
    const struct target *target = &call->target;
    if (!target->path || area_is_inherited(&target->status, reading, writing)) return true;
    /* In another procfs, we cannot tell which files are our own. */
    if (target->foreign || (S_ISREG(target->status.st_mode) && is_in_another_procfs(target))) return false;
    pid_t owner = process_of_path(target->path);
    if (owner && is_own_thread(owner) && (writing || !is_public_about_init(target))) return false;
    uint32_t read_right = S_ISDIR(target->status.st_mode) ? RIGHT_READ_DIR : RIGHT_READ_FILE;
    uint32_t needed = (reading || !writing ? read_right : 0) | (writing ? RIGHT_WRITE_FILE : 0),
             rights = area_rights(target->path);
    /* Yama lets us read the memory of every process, and may not let the caller. */
    if (owner && (owner == caller_process(call) ||
                  (!text_equal(path_name(target->path), "mem") && is_in_own_proc(target))))
        rights |= file_mediator.plan->own_proc_rights;
    return (rights & needed) == needed;
}

/* Our copy of the caller's Landlock domain may not trace the caller, which reading its `maps` takes. A file
 * that takes no such right shows whether the domain covers the caller's directory. */
static bool needs_to_leave_domain(const struct call *call) {
    const struct target *target = &call->target;
    if (!call->landlock_domain || call->action != ON_READ || !target->path) return false;
    pid_t owner = process_of_path(target->path);
    if (!S_ISREG(target->status.st_mode) || owner != caller_process(call)) return false;
    SCOPED_FD probe = open(text_format("/proc/%d/oom_score", owner), O_RDONLY | O_CLOEXEC);
    return probe >= 0;
}

/* The seventh field of `stat`, which follows the last parenthesis. */
static long terminal_of(const char *entry) {
    char text[STAT_BYTES] = "";
    SCOPED_FD fd = openat(file_mediator.proc, entry, O_RDONLY | O_CLOEXEC);
    const char *at = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    for (int field = 0; at && field < 5; field++) at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : 0;
}

/* /dev/tty is the opener's terminal. If the caller's is not ours, it is a pseudoterminal that the program
 * made. */
static int find_terminal(const struct call *call) {
    dev_t theirs = (dev_t)terminal_of(caller_entry(call, "stat"));
    if (theirs && theirs == (dev_t)terminal_of("self/stat")) return call->target.file;
    errno = ENXIO;
    return major(theirs) == PTY_SLAVE_MAJOR
               ? keep_fd(fd_open_exact(AT_FDCWD, text_format("/dev/pts/%u", minor(theirs))))
               : -1;
}

int open_without_blocking(int file, int flags) {
    SCOPED_FD fd = reopen_fd(file, flags | O_NONBLOCK);
    if (fd < 0 || flags & O_NONBLOCK) return fd_take(&fd);
    return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK) == 0 ? fd_take(&fd) : -1;
}

int open_special(const struct call *call) {
    const struct target *target = &call->target;
    int flags = (int)call->flags & ~O_NOFOLLOW, access = flags & O_ACCMODE, file = target->file;
    mode_t mode = target->status.st_mode;
    if (flags & O_DIRECTORY && !S_ISDIR(mode)) return ENOTDIR;
    if (!is_granted(call, access == O_RDONLY || access == O_RDWR,
                    access != O_RDONLY || (flags & O_TRUNC && S_ISREG(mode))))
        return EACCES;
    if (needs_to_leave_domain(call)) return LEAVE_DOMAIN;
    if (S_ISFIFO(mode)) return open_fifo(call, flags);
    if (!S_ISCHR(mode) && !S_ISBLK(mode)) return answer_with_fd(call, reopen_fd(file, flags));
    if (S_ISCHR(mode) && target->status.st_rdev == makedev(TTY_MAJOR, 0)) file = find_terminal(call);
    return file < 0 ? errno : close_and_answer(call, open_without_blocking(file, flags));
}
