#include "runner/supervisor/terminal_pipes.h"

#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum { SPLICE_BYTES = 64 << 10 };

static bool is_for_output(int fd, const struct stat *status) {
    if (fd == STDOUT_FILENO || fd == STDERR_FILENO) return S_ISFIFO(status->st_mode) || S_ISSOCK(status->st_mode);
    return S_ISFIFO(status->st_mode) && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY;
}

/* Descriptors of one pipe share a relay, which keeps the order of what is written to them. */
static const struct relayed_pipe *find_relay(const struct terminal_pipes *pipes, const struct stat *wanted) {
    struct stat status;
    EACH (relay, &pipes->relayed)
        if (relay->to >= 0 && fstat(relay->to, &status) == 0 && status.st_dev == wanted->st_dev &&
            status.st_ino == wanted->st_ino)
            return relay;
    return NULL;
}

bool terminal_pipes_insert(struct terminal_pipes *pipes, struct stdio *stdio, struct error *err) {
    EACH (fd, &stdio->fds) {
        struct stat status;
        if (fstat(fd->ours, &status) < 0 || !is_for_output(fd->ours, &status)) continue;
        const struct relayed_pipe *shared = find_relay(pipes, &status);
        int ends[2] = {-1, shared ? fcntl(shared->programs_end, F_DUPFD_CLOEXEC, 0) : -1};
        int to = shared || pipe2(ends, O_CLOEXEC) < 0 ? -1 : fcntl(fd->ours, F_DUPFD_CLOEXEC, 0);
        PUSH(&pipes->relayed,
             (struct relayed_pipe){ends[0], to, ends[1], fd->ours, S_ISSOCK(status.st_mode), .all = pipes});
        if (ends[1] < 0 || (!shared && to < 0)) return error_set(err, errno, "relay descriptor %d", fd->ours);
        fd->ours = ends[1];
    }
    return true;
}

static void close_relay(struct relayed_pipe *relay) {
    loop_cancel(&relay->source);
    fd_drop(&relay->from);
    fd_drop(&relay->to);
    fd_drop(&relay->programs_end);
}

static int unread_bytes(int fd) {
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? count : 0;
}

/* SPLICE_F_NONBLOCK does not apply to a socket, so that is given no more than it is sure to have room for. */
static void move_some(struct relayed_pipe *relay) {
    ssize_t moved = splice(relay->from, NULL, relay->to, NULL, relay->is_socket ? PIPE_BUF : SPLICE_BYTES,
                           SPLICE_F_NONBLOCK);
    if (!moved || (moved < 0 && errno != EAGAIN)) close_relay(relay);
}

static bool has_room(const struct relayed_pipe *relay, int milliseconds) {
    return poll(&(struct pollfd){relay->to, POLLOUT, 0}, 1, milliseconds) != 0;
}

static void watch(void *owner);

static void on_output(void *owner) {
    struct relayed_pipe *relay = owner;
    if (has_room(relay, 0))
        move_some(relay);
    else
        loop_when_writable(relay->all->loop, &relay->source, relay->to, watch, relay);
}

static void watch(void *owner) {
    struct relayed_pipe *relay = owner;
    loop_when_readable(relay->all->loop, &relay->source, relay->all->is_held ? -1 : relay->from, on_output,
                       relay);
}

void terminal_pipes_hold(struct terminal_pipes *pipes, bool is_held) {
    pipes->is_held = is_held;
    EACH (relay, &pipes->relayed) watch(relay);
}

/* So that a pipe ends when the program closes it. We keep standard error. */
void terminal_pipes_start(struct terminal_pipes *pipes, struct loop *loop) {
    pipes->loop = loop;
    EACH (relay, &pipes->relayed) {
        SCOPED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
        if (nothing >= 0 && relay->original != STDERR_FILENO) dup2(nothing, relay->original);
        fd_drop(&relay->programs_end);
        watch(relay);
    }
}

bool terminal_pipes_are_read(const struct terminal_pipes *pipes) {
    EACH (relay, &pipes->relayed)
        if (!relay->is_socket && unread_bytes(relay->to)) return false;
    return true;
}

bool terminal_pipes_drain(struct terminal_pipes *pipes, int seconds) {
    EACH (relay, &pipes->relayed)
        while (unread_bytes(relay->from)) {
            if (!has_room(relay, seconds * 1000)) return false;
            move_some(relay);
        }
    return true;
}

void terminal_pipes_close(struct terminal_pipes *pipes) {
    EACH (relay, &pipes->relayed) close_relay(relay);
}
