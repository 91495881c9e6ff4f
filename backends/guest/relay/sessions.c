/* A session is one program in the guest: the run's own, or an exec's. The supervisor sends its descriptors
 * and then its plan. */
#include "backends/guest/relay/relay.h"
#include "base/fd.h"
#include "base/os/clock.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { FIRST_SESSION = 1, STREAMS_OF_A_SESSION = 1024, READER_MILLISECONDS = 1000 };

#define EACH_SESSION(session)                                                                                \
    for (struct relay_session *session = relay.sessions; (session) < relay.sessions + MAX_SESSIONS;          \
         (session)++)

/* Connections are numbered from 0, and sessions' streams from halfway. */
void sessions_add(int channel) {
    SCOPED_FD ours = channel;
    EACH_SESSION(session) {
        if (session->state) continue;
        const uint32_t id = ++relay.last_session,
                       first = (GUESTS_STREAM / 2 | id * STREAMS_OF_A_SESSION) & ~GUESTS_STREAM;
        *session = (struct relay_session){SESSION_OPEN, id, first, .channel = fd_take(&ours)};
        return;
    }
}

static void tell_guest(const struct relay_session *session, struct frame frame, struct bytes payload) {
    frame.id = session->id;
    link_send(&relay.link, frame, payload);
}

/* A guest that floods us loses messages. The last place is kept for its end. */
static void tell_supervisor(const struct relay_session *session, const struct message *message) {
    if (message->kind != MESSAGE_STOPPED || poll(&(struct pollfd){session->channel, POLLOUT, 0}, 1, 0) > 0)
        send(session->channel, message, sizeof *message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* What its other processes write is still passed on. */
static void end(struct relay_session *session) {
    for (uint32_t i = 0; i < session->stream_count; i++) {
        struct stream *stream = link_stream(&relay.link, session->first_stream + i);
        if (stream) link_end_stream(&relay.link, stream);
    }
    if (session->size_watcher > 0 && kill(session->size_watcher, SIGKILL) == 0)
        waitpid(session->size_watcher, NULL, 0);
    fd_drop(&session->channel);
    relay.is_done |= session->id == FIRST_SESSION;
    session->state = SESSION_FREE;
}

static void report_exit(struct relay_session *session) {
    if (session->has_dropped) session->status = W_EXITCODE(0, session->last_signal);
    tell_supervisor(session,
                    &(struct message){MESSAGE_EXITED, session->status, .error.errnum = session->write_error});
    end(session);
}

/* Only a terminal's own session is told of a new size, and a process can lead only one. */
static pid_t watch_size(int terminal) {
    sigset_t resized;
    pid_t child = fork();
    if (child) return child;
    sigemptyset(&resized);
    sigaddset(&resized, SIGWINCH);
    if (signal(SIGHUP, SIG_IGN) == SIG_ERR || setsid() < 0 || ioctl(terminal, TIOCSCTTY, 0) < 0 ||
        !fd_close_others(0, &terminal, 1))
        _exit(1);
    for (;;) {
        kill(getppid(), SIGWINCH);
        sigwaitinfo(&resized, NULL);
    }
}

static bool add_stream(struct relay_session *session, int kind, int fd) {
    static const uint32_t flags[] = {[DESCRIPTOR_INPUT] = STREAM_READS,
                                     [DESCRIPTOR_OUTPUT] = STREAM_WRITES,
                                     [DESCRIPTOR_SOCKET] = STREAM_READS | STREAM_WRITES | STREAM_HALF_CLOSES,
                                     [DESCRIPTOR_TERMINAL] = STREAM_READS | STREAM_WRITES};
    const uint32_t id = session->first_stream + session->stream_count;
    if (kind < 0 || kind > DESCRIPTOR_TERMINAL || session->stream_count == STREAMS_OF_A_SESSION)
        return close(fd), false;
    if (!link_open_stream(&relay.link, id, fd, flags[kind])) return false;
    /* Nothing is read until the guest knows the stream. */
    link_stream(&relay.link, id)->credit = 0;
    session->stream_count++;
    if (kind != DESCRIPTOR_TERMINAL) return true;
    session->terminal = id;
    return (session->size_watcher = watch_size(fd)) > 0;
}

static void resize(const struct relay_session *session) {
    struct winsize size;
    const struct stream *terminal = session->terminal ? link_stream(&relay.link, session->terminal) : NULL;
    if (terminal && session->state != SESSION_OPEN && ioctl(terminal->fd, TIOCGWINSZ, &size) == 0)
        tell_guest(session, (struct frame){.kind = FRAME_RESIZE}, (struct bytes){&size, sizeof size});
}

static bool start(struct relay_session *session, int sealed) {
    struct bytes plan;
    if (!bytes_unseal(sealed, &plan, &(struct error){0})) return false;
    tell_guest(session, (struct frame){FRAME_START, .value = (int32_t)session->first_stream}, plan);
    for (uint32_t i = 0; i < session->stream_count; i++) {
        struct stream *stream = link_stream(&relay.link, session->first_stream + i);
        if (stream) stream->credit = WINDOW_BYTES;
    }
    session->state = SESSION_STARTING;
    return true;
}

static bool asks_to_end(const struct message *message) {
    return message->value == SIGINT || message->value == SIGTERM || message->value == SIGHUP ||
           message->value == SIGQUIT;
}

static void hurry(struct relay_session *session) {
    if (!session->deadline) session->deadline = clock_boot_milliseconds() + READER_MILLISECONDS;
}

static void note_signal(struct relay_session *session, int signal) {
    session->last_signal = signal;
    if (session->has_ended) hurry(session);
}

static void note_end(struct relay_session *session, int status) {
    session->has_ended = true;
    if (session->has_hung_up || (WIFSIGNALED(status) && WTERMSIG(status) == session->last_signal))
        hurry(session);
}

/* A reader that has taken anything since the last look gets more time. */
static void drop_unread_output(struct relay_session *session) {
    size_t written = 0;
    if (!session->deadline || clock_boot_milliseconds() < session->deadline) return;
    for (uint32_t i = 0; i < session->stream_count; i++) {
        const struct stream *stream = link_stream(&relay.link, session->first_stream + i);
        if (stream) written += stream->written_bytes;
    }
    for (uint32_t i = 0; i < session->stream_count && written == session->written_bytes; i++) {
        struct stream *stream = link_stream(&relay.link, session->first_stream + i);
        if (!stream || !stream->pending_bytes) continue;
        link_refuse_stream(&relay.link, stream);
        session->has_dropped = true;
    }
    session->written_bytes = written;
    session->deadline = clock_boot_milliseconds() + READER_MILLISECONDS;
}

void session_on_message(struct relay_session *session) {
    ARENA_SCOPE;
    struct message message;
    SCOPED_FD fd = -1;
    bool has_come = fd_receive(session->channel, &message, sizeof message, &fd) == sizeof message;
    if (session->state == SESSION_OPEN) {
        bool goes_on =
            has_come && (message.kind == MESSAGE_DESCRIPTOR ? add_stream(session, message.value, fd_take(&fd))
                         : message.kind == MESSAGE_PLAN     ? start(session, fd)
                                                            : true);
        if (!goes_on) end(session);
    } else if (has_come) {
        if (asks_to_end(&message)) note_signal(session, message.value);
        tell_guest(session, (struct frame){FRAME_MESSAGE, .detail = message.kind, .value = message.value},
                   (struct bytes){0});
    } else {
        session->has_hung_up = true;
        note_signal(session, SIGHUP);
        tell_guest(session, (struct frame){.kind = FRAME_HANG_UP}, (struct bytes){0});
    }
}

static bool on_first_message(struct relay_session *session, const struct frame *frame, struct bytes text) {
    struct message message = {.kind = frame->detail};
    bool has_failed = frame->detail == MESSAGE_REFUSED || frame->detail == MESSAGE_EXEC_FAILED;
    if (!has_failed && frame->detail != MESSAGE_STARTED) return false;
    error_set(&message.error, 0, "%s", text_slice(text.data, text.length));
    message.error.errnum = frame->value;
    tell_supervisor(session, &message);
    session->state = SESSION_RUNNING;
    if (has_failed) end(session);
    return true;
}

bool sessions_on_frame(const struct frame *frame, struct bytes payload) {
    struct relay_session *session = NULL;
    EACH_SESSION(other)
    if (other->state > SESSION_OPEN && other->id == frame->id) session = other;
    if (!session || session->state == SESSION_EXITED) return false;
    if (frame->kind == FRAME_ENDED) note_end(session, frame->value);
    if (frame->kind == FRAME_ENDED) return session->state == SESSION_RUNNING;
    if (session->state == SESSION_STARTING) return on_first_message(session, frame, payload);
    if (frame->detail != MESSAGE_EXITED && frame->detail != MESSAGE_STOPPED) return false;
    if (frame->detail == MESSAGE_EXITED) session->state = SESSION_EXITED;
    session->has_ended |= session->state == SESSION_EXITED;
    session->status = frame->value;
    link_mark(&relay.link, session->first_stream, session->stream_count);
    return true;
}

/* A reader that has gone is no loss: the program then gets SIGPIPE, if it writes on. */
void sessions_note_write_error(uint32_t stream, int errnum) {
    EACH_SESSION(session)
    if (session->state && stream - session->first_stream < session->stream_count &&
        stream != session->terminal && errnum != EPIPE && errnum != ECONNRESET)
        session->write_error = errnum;
}

void sessions_resize(void) {
    EACH_SESSION(session)
    if (session->state) resize(session);
}

int sessions_milliseconds(int longest) {
    EACH_SESSION(session)
    if (session->state && session->deadline && longest > READER_MILLISECONDS) return READER_MILLISECONDS;
    return longest;
}

void sessions_finish(void) {
    EACH_SESSION(session) {
        if (session->state) drop_unread_output(session);
        bool has_news =
            session->state == SESSION_EXITED || (session->state == SESSION_RUNNING && session->status);
        if (!has_news ||
            !link_is_drained(&relay.link, session->first_stream, session->stream_count, STREAM_WRITES))
            continue;
        if (session->state == SESSION_EXITED)
            report_exit(session);
        else
            tell_supervisor(session, &(struct message){MESSAGE_STOPPED, .value = session->status});
        session->status = 0;
    }
}
