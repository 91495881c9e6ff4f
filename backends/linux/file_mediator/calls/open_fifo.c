/* An open of a FIFO that has to wait for the other end does so in a child of init's. */
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/mediator.h"
#include "base/fd.h"
#include "base/os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>

/* The kernel turns ERESTARTSYS into a restart or EINTR, as the signal's handler asks. */
enum { CHECK_MICROSECONDS = 50000, ERESTARTSYS = 512 };

struct waiter {
    int pidfd;
    struct notif notif;
};

static VEC(struct waiter) waiters;

static void interrupt(int signal) { (void)signal; }

static bool start_timer(void) {
    const struct timeval interval = {0, CHECK_MICROSECONDS};
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGALRM);
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL) < 0) return false;
    if (sigprocmask(SIG_SETMASK, &others, NULL) < 0) return false;
    return setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL) == 0;
}

/* Once a call is received, only a fatal signal ends the caller's wait. So a timer makes us look for others.
 */
static int await_other_end(const struct call *call, int flags) {
    const char *path = text_format("self/fd/%d", call->target.file);
    if (!start_timer()) return -1;
    for (;;) {
        ARENA_SCOPE;
        int fd = openat(file_mediator.proc, path, flags | O_NOCTTY, 0);
        if (fd >= 0 || errno != EINTR || !notif_is_waiting(&call->notif)) return fd;
        if (caller_is_interrupted(call)) break;
    }
    errno = ERESTARTSYS;
    return -1;
}

static _Noreturn void be_waiter(const struct call *call, int flags) {
    const int needed[] = {call->target.file, call->notif.listener, file_mediator.proc};
    int fd = fd_close_others(0, needed, COUNT(needed)) ? await_other_end(call, flags) : -1, errnum = errno;
    signal(SIGALRM, SIG_IGN);
    if (fd >= 0) errnum = close_and_answer(call, fd);
    if (errnum != ANSWERED) notif_answer(&call->notif, errnum);
    _exit(0);
}

static int start_waiter(const struct call *call, int flags) {
    pid_t child = _Fork();
    if (child < 0) return errno;
    if (!child) be_waiter(call, flags);
    const struct waiter waiter = {pidfd_of(child), call->notif};
    ARENA_USE(NULL);
    if (waiter.pidfd >= 0) PUSH(&waiters, waiter);
    return ANSWERED;
}

int open_fifo(const struct call *call, int flags) {
    int access = flags & O_ACCMODE;
    bool may_wait = call->target.path && !(flags & O_NONBLOCK) && (access == O_RDONLY || access == O_WRONLY);
    if (may_wait && access == O_RDONLY) return start_waiter(call, flags);
    int fd = open_without_blocking(call->target.file, flags);
    if (fd < 0 && errno == ENXIO && may_wait) return start_waiter(call, flags);
    return close_and_answer(call, fd);
}

void end_stale_fifo_waiters(void) {
    size_t kept = 0;
    AS_INIT;
    EACH (waiter, &waiters) {
        if (notif_is_waiting(&waiter->notif)) {
            waiters.items[kept++] = *waiter;
            continue;
        }
        if (pidfd_signal(waiter->pidfd, SIGKILL)) poll(&(struct pollfd){waiter->pidfd, POLLIN, 0}, 1, -1);
        close(waiter->pidfd);
    }
    waiters.count = kept;
}
