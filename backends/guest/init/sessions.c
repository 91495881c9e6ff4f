/* Init's side of each session. A fork of init leads it, and they exchange a struct message at a time. */
#include "backends/guest/init/init.h"
#include "backends/linux/launch/protocol.h"
#include "base/fd.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { FIRST_SESSION = 1 };

static struct session {
    uint32_t id; /* 0 in a free place */
    uint32_t first_stream, stream_count, terminal;
    int channel; /* -1 once the program has ended */
    bool has_started, is_marked;
    int status; /* a stop or an end, which is reported after what the program wrote before it; or 0 */
} sessions[MAX_SESSIONS];

static bool waits_for_all; /* every process has been told to end */

static struct session *find(uint32_t id) {
    for (struct session *session = sessions; session < sessions + MAX_SESSIONS; session++)
        if (session->id == id) return session;
    return NULL;
}

static void tell_relay(struct guest_link *link, uint32_t id, const struct message *message) {
    bool has_failed = message->kind == MESSAGE_REFUSED || message->kind == MESSAGE_EXEC_FAILED;
    link_send(link,
              (struct frame){FRAME_MESSAGE, id, message->kind,
                             .value = has_failed ? message->error.errnum : message->value},
              (struct bytes){message->error.text, strnlen(message->error.text, sizeof message->error.text)});
}

static void tell_leader(const struct session *session, enum message_kind kind, int value) {
    const struct message message = {kind, .value = value};
    send(session->channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool open_terminal(int ends[2]) {
    ends[0] = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    ends[1] =
        ends[0] < 0 || unlockpt(ends[0]) < 0 ? -1 : open(ptsname(ends[0]), O_RDWR | O_NOCTTY | O_CLOEXEC);
    return ends[1] >= 0;
}

/* Returns the program's end, or -1. A pipe is the program's own, so that it can open /dev/stdout. */
static int open_stream(struct guest_link *link, uint32_t id, enum descriptor_kind kind,
                       const struct launch_plan *plan) {
    static const uint32_t flags[] = {[DESCRIPTOR_INPUT] = STREAM_WRITES,
                                     [DESCRIPTOR_OUTPUT] = STREAM_READS,
                                     [DESCRIPTOR_SOCKET] = STREAM_READS | STREAM_WRITES | STREAM_HALF_CLOSES,
                                     [DESCRIPTOR_TERMINAL] = STREAM_READS | STREAM_WRITES};
    int ends[2] = {-1, -1};
    bool is_open = kind == DESCRIPTOR_TERMINAL ? open_terminal(ends)
                   : kind == DESCRIPTOR_SOCKET ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0
                                               : pipe2(ends, O_CLOEXEC) == 0;
    SCOPED_FD ours = ends[kind == DESCRIPTOR_INPUT];
    SCOPED_FD theirs = ends[kind != DESCRIPTOR_INPUT];
    if (!is_open || fcntl(ours, F_SETFL, O_NONBLOCK) < 0) return -1;
    (void)!fchown(theirs, plan->uid, plan->gid);
    errno = EMFILE;
    return link_open_stream(link, id, fd_take(&ours), flags[kind]) ? fd_take(&theirs) : -1;
}

static bool fork_leader(struct session *session, const struct session_plan *plan, const int *ends) {
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0) return false;
    SCOPED_FD ours = channel[0];
    SCOPED_FD theirs = channel[1];
    pid_t leader = fork();
    if (!leader) lead(plan, ends, theirs);
    if (leader > 0) session->channel = fd_take(&ours);
    return leader > 0;
}

static bool start(struct guest_link *link, struct session *session, const struct session_plan *plan,
                  struct error *err) {
    int *ends = arena_alloc(plan->streams.count, sizeof *ends);
    EACH (kind, &plan->streams) {
        const uint32_t id = session->first_stream + session->stream_count;
        if ((ends[session->stream_count] = open_stream(link, id, *kind, &plan->launch)) < 0) break;
        if (*kind == DESCRIPTOR_TERMINAL) session->terminal = id;
        session->stream_count++;
    }
    bool has_started = (session->stream_count == plan->streams.count && fork_leader(session, plan, ends)) ||
                       error_set(err, errno, "start a session in the guest");
    for (size_t i = 0; i < session->stream_count; i++) close(ends[i]);
    return has_started;
}

void sessions_start(struct guest_link *link, const struct frame *frame, struct bytes encoded) {
    struct message failure = {MESSAGE_REFUSED, .error.text = "the guest has too many sessions"};
    struct session_plan plan;
    struct session *session = find(0);
    if (session) *session = (struct session){frame->id, (uint32_t)frame->value, .channel = -1};
    if (session && session_plan_decode(encoded, &plan, &failure.error) &&
        start(link, session, &plan, &failure.error))
        return;
    if (session) session->id = 0;
    tell_relay(link, frame->id, &failure);
}

/* gVisor's terminals send no signal for it. */
static void resize(struct guest_link *link, const struct session *session, struct bytes payload) {
    const struct stream *terminal = session->terminal ? link_stream(link, session->terminal) : NULL;
    struct winsize size;
    if (!terminal || payload.length != sizeof size || ioctl(terminal->fd, TIOCGWINSZ, &size) < 0 ||
        !memcmp(&size, payload.data, sizeof size))
        return;
    ioctl(terminal->fd, TIOCSWINSZ, memcpy(&size, payload.data, sizeof size));
    if (!is_machine) tell_leader(session, MESSAGE_SIGNAL_FOREGROUND, SIGWINCH);
}

void sessions_on_frame(struct guest_link *link, const struct frame *frame, struct bytes payload) {
    const struct session *session = find(frame->id);
    if (!session) return;
    if (frame->kind == FRAME_RESIZE) resize(link, session, payload);
    if (frame->kind == FRAME_HANG_UP) shutdown(session->channel, SHUT_WR);
    if (frame->kind != FRAME_MESSAGE) return;
    if (frame->detail != MESSAGE_SIGNAL_ALL) {
        tell_leader(session, frame->detail, frame->value);
        return;
    }
    waits_for_all = true;
    kill(-1, frame->value);
    kill(-1, SIGCONT);
}

void sessions_watch(struct pollfd *sources) {
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        sources[i] = (struct pollfd){sessions[i].id ? sessions[i].channel : -1, POLLIN, 0};
}

/* If the leader ends with no word, it was killed. */
static void on_message(struct guest_link *link, struct session *session) {
    struct message message;
    if (fd_receive_data(session->channel, &message, sizeof message, 0) != sizeof message)
        message = (struct message){session->has_started ? MESSAGE_EXITED : MESSAGE_REFUSED,
                                   W_EXITCODE(0, SIGKILL), .error.text = "the session was killed"};
    session->has_started |= message.kind == MESSAGE_STARTED;
    session->status = message.value;
    if (message.kind == MESSAGE_STOPPED) link_mark(link, session->first_stream, session->stream_count);
    if (message.kind != MESSAGE_EXITED && message.kind != MESSAGE_STOPPED)
        tell_relay(link, session->id, &message);
    if (message.kind == MESSAGE_STARTED || message.kind == MESSAGE_STOPPED) return;
    fd_drop(&session->channel);
    if (session->id == FIRST_SESSION && !waits_for_all) kill(-1, SIGKILL);
    if (message.kind != MESSAGE_EXITED) session->id = 0;
}

static bool reap_all(void) {
    pid_t child = 0;
    while ((child = waitpid(-1, NULL, WNOHANG | __WALL)) > 0) continue;
    return child < 0;
}

/* The guest is killed once the run's own program is reported, so what it has in its cache is written first.
 */
static void finish(struct guest_link *link, struct session *session, bool is_alone) {
    if (session->id == FIRST_SESSION && !is_alone) return;
    if (!session->is_marked) {
        link_mark(link, session->first_stream, session->stream_count);
        link_send(link, (struct frame){FRAME_ENDED, session->id, .value = session->status},
                  (struct bytes){0});
    }
    session->is_marked = true;
    if (!link_is_drained(link, session->first_stream, session->stream_count, STREAM_READS)) return;
    if (session->id == FIRST_SESSION) sync();
    tell_relay(link, session->id, &(struct message){MESSAGE_EXITED, .value = session->status});
    session->id = 0;
}

static void report_stop(struct guest_link *link, struct session *session) {
    if (!session->status ||
        !link_is_drained(link, session->first_stream, session->stream_count, STREAM_READS))
        return;
    tell_relay(link, session->id, &(struct message){MESSAGE_STOPPED, .value = session->status});
    session->status = 0;
}

void sessions_serve(struct guest_link *link, const struct pollfd *sources) {
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (sources[i].revents) on_message(link, &sessions[i]);
    const bool is_alone = reap_all();
    for (struct session *session = sessions; session < sessions + MAX_SESSIONS; session++)
        if (session->id && session->channel < 0)
            finish(link, session, is_alone);
        else if (session->id)
            report_stop(link, session);
}
