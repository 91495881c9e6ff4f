#include "runner/report/event_stream.h"

#include "base/fd.h"
#include "base/number.h"
#include "base/os/clock.h"
#include "base/path.h"
#include "runner/report/report_file.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { IDLE_MILLISECONDS = 1000, DRAIN_MILLISECONDS = 5000, RETRY_MILLISECONDS = 10 };

/* The number of the descriptor that a path names, or -1. A socket, or another user's pipe, cannot be opened
 * by it. */
static int descriptor_named(const char *path) {
    const char *number = text_after(path, "/dev/fd/");
    uint64_t fd = 0;
    if (text_equal(path, "/dev/stdout")) return STDOUT_FILENO;
    if (text_equal(path, "/dev/stderr")) return STDERR_FILENO;
    if (!number) number = text_after(path, "/proc/self/fd/");
    return number && number_parse(number, INT_MAX, &fd) ? (int)fd : -1;
}

static int reopen_nonblocking(int fd) {
    return open(text_format("/proc/self/fd/%d", fd), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* A write can block although poll found room: a terminal may have less, and another writer may fill a pipe.
 * The flags of the caller's open file are not ours to change. To reopen a pty's master would make a new pty.
 */
static bool take_descriptor(struct event_stream *stream, int fd, struct error *err) {
    struct stat status;
    if (fstat(fd, &status) < 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return error_set(err, 0, "--events %s: it is not open for writing; open it in the caller",
                         stream->path);
    stream->is_socket = S_ISSOCK(status.st_mode);
    if (S_ISFIFO(status.st_mode) || (isatty(fd) && ioctl(fd, TIOCGPTN, &(unsigned){0}) < 0))
        stream->fd = reopen_nonblocking(fd);
    if (stream->fd < 0) stream->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return stream->fd >= 0 || error_set(err, errno, "--events %s", stream->path);
}

bool event_stream_open(struct event_stream *stream, const char *path, const struct file_spec *files,
                       struct error *err) {
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
    struct resolved_path place;
    *stream = (struct event_stream){.path = path, .fd = -1, .fifo = -1};
    if (descriptor_named(path) >= 0) return take_descriptor(stream, descriptor_named(path), err);
    if (!report_file_locate("--events", path, files, &place, err)) return false;
    if (S_ISLNK(place.mode))
        return error_set(err, 0,
                         "--events %s: it is a symlink that a job could have left; name the real path", path);
    SCOPED_FD directory = fd_open_exact(AT_FDCWD, path_parent(place.path));
    if (directory >= 0 && S_ISFIFO(place.mode))
        stream->fifo = fd_open_exact(directory, path_name(place.path));
    else if (directory >= 0)
        stream->fd = openat(directory, path_name(place.path), flags, 0600);
    return stream->fd >= 0 || stream->fifo >= 0 || error_set(err, errno, "--events %s", path);
}

static bool has_unsent(const struct event_stream *stream) {
    return stream->log && !stream->failure && stream->sent < stream->log->length;
}

/* A pipe that polls as writable takes PIPE_BUF bytes at once, and never mixes them with another writer's, so
 * they are whole lines where possible. */
static bool send_some(struct event_stream *stream, int milliseconds) {
    const char *next = stream->log->data + stream->sent;
    size_t length = stream->log->length - stream->sent;
    if (stream->fd < 0) stream->fd = reopen_nonblocking(stream->fifo);
    if (poll(&(struct pollfd){stream->fd, POLLOUT, 0}, 1, milliseconds) <= 0) return false;
    if (length > PIPE_BUF) {
        const char *last = memrchr(next, '\n', PIPE_BUF);
        length = last ? (size_t)(last + 1 - next) : PIPE_BUF;
    }
    ssize_t written =
        stream->is_socket ? send(stream->fd, next, length, MSG_DONTWAIT) : write(stream->fd, next, length);
    if (written < 0 && errno != EAGAIN && errno != EINTR) stream->failure = errno;
    if (written > 0) stream->sent += (size_t)written;
    return written > 0;
}

static void on_writable(void *stream) { event_stream_flush(stream); }

void event_stream_flush(struct event_stream *stream) {
    while (has_unsent(stream) && send_some(stream, 0)) continue;
    if (stream->log)
        loop_when_writable(stream->loop, &stream->writable, has_unsent(stream) ? stream->fd : -1, on_writable,
                           stream);
}

void event_stream_start(struct event_stream *stream, const struct buffer *log, struct loop *loop) {
    if (!stream->path) return;
    stream->log = log;
    stream->loop = loop;
    event_stream_flush(stream);
}

uint64_t event_stream_end(struct event_stream *stream) {
    const int64_t start = clock_milliseconds();
    uint64_t missed = 0;
    if (!stream->log) return 0;
    loop_cancel(&stream->writable);
    for (int64_t now = start, progress = start;
         has_unsent(stream) && now - progress < IDLE_MILLISECONDS && now - start < DRAIN_MILLISECONDS;
         now = clock_milliseconds())
        if (send_some(stream, RETRY_MILLISECONDS)) progress = clock_milliseconds();
    for (const char *at = stream->log->data + stream->sent; (at = strchr(at, '\n')); at++) missed++;
    stream->log = NULL;
    fd_drop(&stream->fd);
    fd_drop(&stream->fifo);
    return missed;
}

const char *event_stream_problem(const struct event_stream *stream) {
    return stream->failure ? strerror(stream->failure) : "its reader did not take them in time";
}
