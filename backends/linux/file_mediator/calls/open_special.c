/* Opening a device, a FIFO or a file of procfs depends on who does it, and can block. */
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "base/path.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/sysmacros.h>
#include <sys/time.h>

enum { TTY_MAJOR = 5, PTY_SLAVE_MAJOR = 136, STAT_BYTES = 1024, CHECK_MICROSECONDS = 100000 };

bool is_special(const struct target *target) {
    if (!target->path || target->foreign || path_within(target->path, "/proc")) return true;
    return !S_ISREG(target->status.st_mode) && !S_ISDIR(target->status.st_mode);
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
    if (target->foreign) return false;
    pid_t owner = process_of_path(target->path);
    if (owner && is_own_thread(owner) && (writing || !is_public_about_init(target))) return false;
    uint32_t read_right = S_ISDIR(target->status.st_mode) ? RIGHT_READ_DIR : RIGHT_READ_FILE;
    uint32_t needed = (reading || !writing ? read_right : 0) | (writing ? RIGHT_WRITE_FILE : 0),
             rights = area_rights(target->path);
    if (owner && owner == caller_process(call)) rights |= file_mediator.plan->own_proc_rights;
    return (rights & needed) == needed;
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

static int open_without_blocking(int file, int flags) {
    SCOPED_FD fd = reopen_fd(file, flags | O_NONBLOCK);
    if (fd < 0 || (!(flags & O_NONBLOCK) && fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK) < 0))
        return -1;
    return fd_take(&fd);
}

static void interrupt(int signal) { (void)signal; }

/* In a child of init's. A timer makes it look now and then whether the caller still waits. */
static _Noreturn void await_other_end(const struct call *call, int flags) {
    const struct timeval interval = {0, CHECK_MICROSECONDS};
    const int needed[] = {call->target.file, call->notif.listener, file_mediator.proc};
    const char *path = text_format("self/fd/%d", call->target.file);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    bool ready = fd_close_others(0, needed, COUNT(needed)) &&
                 sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL) == 0 &&
                 sigprocmask(SIG_UNBLOCK, &alarm, NULL) == 0 &&
                 setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL) == 0;
    int fd = -1;
    while (ready && (fd = openat(file_mediator.proc, path, flags | O_NOCTTY, 0)) < 0 && errno == EINTR &&
           notif_is_waiting(&call->notif))
        continue;
    int errnum = errno;
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    /* The other end must see it close when the caller closes it, so our copy goes first. */
    int number = fd < 0 ? -1 : notif_add_descriptor(&call->notif, fd, flags & O_CLOEXEC, false);
    if (fd >= 0) errnum = errno;
    fd_drop(&fd);
    if (number < 0)
        notif_answer(&call->notif, errnum);
    else
        notif_answer_value(&call->notif, number);
    _exit(0);
}

static int open_fifo(const struct call *call, int flags) {
    if ((flags & O_ACCMODE) == O_WRONLY) {
        int fd = open_without_blocking(call->target.file, flags);
        if (fd >= 0 || errno != ENXIO) return answer_with_fd(call, fd);
    }
    pid_t child = _Fork();
    if (!child) await_other_end(call, flags);
    return child < 0 ? errno : ANSWERED;
}

int open_special(const struct call *call) {
    const struct target *target = &call->target;
    int flags = (int)call->flags & ~O_NOFOLLOW, access = flags & O_ACCMODE, file = target->file;
    mode_t mode = target->status.st_mode;
    if (flags & O_DIRECTORY && !S_ISDIR(mode)) return ENOTDIR;
    if (S_ISSOCK(mode)) return ENXIO;
    if (!is_granted(call, access == O_RDONLY || access == O_RDWR,
                    access != O_RDONLY || (flags & O_TRUNC && S_ISREG(mode))))
        return EACCES;
    if (S_ISFIFO(mode) && target->path && access != O_RDWR && !(flags & O_NONBLOCK))
        return open_fifo(call, flags);
    if (S_ISCHR(mode) && target->status.st_rdev == makedev(TTY_MAJOR, 0) && (file = find_terminal(call)) < 0)
        return errno;
    return answer_with_fd(call, S_ISCHR(mode) || S_ISBLK(mode) ? open_without_blocking(file, flags)
                                                               : reopen_fd(file, flags));
}
