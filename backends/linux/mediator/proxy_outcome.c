#include "backends/linux/mediator/proxy_outcome.h"

#include "base/fd.h"
#include "base/os/clock.h"
#include "base/os/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

/* Long enough for a refusal by the policy, and for a server on this machine. */
enum { NONBLOCKING_MILLISECONDS = 2 };

int proxy_outcome_request(int fd_channel, const struct endpoint *dialled) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) return -1;
    SCOPED_FD ours = ends[0];
    SCOPED_FD theirs = ends[1];
    if (fd_send(fd_channel, dialled, sizeof *dialled, theirs)) return fd_take(&ours);
    errno = ENETUNREACH;
    return -1;
}

/* The proxy may have been subverted, so only these values reach the program. */
int proxy_outcome_await(int answers, int milliseconds) {
    int outcome = 0;
    if (!TEMP_FAILURE_RETRY(poll(&(struct pollfd){answers, POLLIN, 0}, 1, milliseconds))) return EINPROGRESS;
    if (recv(answers, &outcome, sizeof outcome, MSG_DONTWAIT) != sizeof outcome) return ECONNREFUSED;
    bool known = !outcome || outcome == ENETUNREACH || outcome == EHOSTUNREACH || outcome == ETIMEDOUT;
    return known ? outcome : ECONNREFUSED;
}

/* A thread that a signal has woken goes back to sleep in a wait that is only killable, which is state D. */
bool proxy_outcome_caller_is_interrupted(const struct notif *notif) {
    pid_t thread = notif_thread(notif);
    char path[64], status[256] = "";
    if (!notif_is_waiting(notif)) return true;
    snprintf(path, sizeof path, "/proc/%d/status", thread);
    SCOPED_FD file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, status, sizeof status - 1) < 0 || !strstr(status, "\nState:\tD")) return false;
    return proc_field(thread, "status", "SigPnd:", 16) > 0 || proc_field(thread, "status", "ShdPnd:", 16) > 0;
}

int proxy_outcome_await_as_caller(int answers, const struct notif *notif, int socket) {
    struct timeval limit = {0};
    if (fcntl(socket, F_GETFL) & O_NONBLOCK) return proxy_outcome_await(answers, NONBLOCKING_MILLISECONDS);
    getsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, &(socklen_t){sizeof limit});
    bool limited = limit.tv_sec || limit.tv_usec;
    int64_t deadline = clock_milliseconds() + limit.tv_sec * 1000 + limit.tv_usec / 1000;
    for (;;) {
        int outcome = proxy_outcome_await(answers, SIGNAL_CHECK_MILLISECONDS);
        if (outcome != EINPROGRESS || (limited && clock_milliseconds() >= deadline)) return outcome;
        if (proxy_outcome_caller_is_interrupted(notif)) return limited ? EINTR : RESTART_CALL;
    }
}
