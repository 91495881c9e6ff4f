#include "backends/guest/session.h"

#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MAX_ERRNO = 4095 };

static struct guest_session *session_of(struct exec *base) {
    return CONTAINER_OF(base, struct guest_session, base);
}

static void send_signal(struct exec *base, int signal, enum signal_target target) {
    launcher_post(session_of(base)->channel,
                  target == SIGNAL_PROGRAM ? MESSAGE_SIGNAL_PROGRAM : MESSAGE_SIGNAL_GROUP, signal);
}

static void set_foreground(struct exec *base, bool foreground) {
    launcher_post(session_of(base)->channel,
                  foreground ? MESSAGE_RESUME_FOREGROUND : MESSAGE_RESUME_BACKGROUND, SIGCONT);
}

static void hang_up(struct exec *base) { shutdown(session_of(base)->channel, SHUT_WR); }

/* It only carries bytes. The guest's terminal has the line discipline. */
static int open_terminal(struct guest_session *session, const struct winsize *size) {
    struct termios raw = {0};
    session->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (session->terminal < 0 || unlockpt(session->terminal) < 0) return -1;
    SCOPED_FD slave = ioctl(session->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (slave < 0 || tcgetattr(slave, &raw) < 0) return -1;
    cfmakeraw(&raw);
    return tcsetattr(slave, TCSANOW, &raw) == 0 && ioctl(slave, TIOCSWINSZ, size) == 0 ? fd_take(&slave) : -1;
}

static enum descriptor_kind kind_of(const struct stdio *stdio, const struct spawn_fd *fd) {
    if (fd->theirs < (int)sizeof stdio->terminal_fds * CHAR_BIT && stdio->terminal_fds >> fd->theirs & 1)
        return DESCRIPTOR_TERMINAL;
    int access = fcntl(fd->ours, F_GETFL) & O_ACCMODE;
    if (access != O_RDWR) return access == O_RDONLY ? DESCRIPTOR_INPUT : DESCRIPTOR_OUTPUT;
    return fd->theirs == STDIN_FILENO    ? DESCRIPTOR_INPUT
           : fd->theirs <= STDERR_FILENO ? DESCRIPTOR_OUTPUT
                                         : DESCRIPTOR_SOCKET;
}

/* What goes to one file keeps its order only in one stream. */
static bool can_share_stream(enum descriptor_kind kind, int a, int b) {
    struct stat first, second;
    return kind == DESCRIPTOR_TERMINAL ||
           (kind == DESCRIPTOR_OUTPUT && fstat(a, &first) == 0 && fstat(b, &second) == 0 &&
            first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static bool add_descriptor(struct guest_session *session, const struct stdio *stdio,
                           const struct spawn_fd *fd, struct error *err) {
    struct session_plan *plan = &session->plan;
    const enum descriptor_kind kind = kind_of(stdio, fd);
    for (size_t i = 0; i < plan->descriptors.count; i++) {
        const uint32_t stream = plan->descriptors.items[i].stream;
        if (plan->streams.items[stream] != kind ||
            !can_share_stream(kind, stdio->fds.items[i].ours, fd->ours))
            continue;
        PUSH(&plan->descriptors, (struct session_descriptor){(uint32_t)fd->theirs, stream});
        return true;
    }
    SCOPED_FD slave = kind == DESCRIPTOR_TERMINAL ? open_terminal(session, &stdio->size) : -1;
    if (kind == DESCRIPTOR_TERMINAL && slave < 0) return error_set(err, errno, "open a pty");
    PUSH(&plan->descriptors,
         (struct session_descriptor){(uint32_t)fd->theirs, (uint32_t)plan->streams.count});
    PUSH(&plan->streams, kind);
    return launcher_send(&(struct launcher){.channel = session->channel}, MESSAGE_DESCRIPTOR, (int)kind,
                         slave >= 0 ? slave : fd->ours, err);
}

bool guest_session_open(struct guest_session *session, int relay, const struct stdio *stdio,
                        struct error *err) {
    struct launcher fresh = LAUNCHER_NONE;
    SCOPED_FD theirs = -1;
    *session = (struct guest_session){{send_signal, set_foreground, hang_up}, .channel = -1, .terminal = -1};
    if (!launcher_open_channel(&fresh, &theirs, err)) return false;
    session->is_in_use = true;
    session->channel = fresh.channel;
    if (!launcher_send(&(struct launcher){.channel = relay}, MESSAGE_EXEC, 0, theirs, err)) return false;
    EACH (fd, &stdio->fds)
        if (!add_descriptor(session, stdio, fd, err)) return false;
    return true;
}

bool guest_session_start(struct guest_session *session, const struct launch_plan *program,
                         const struct stdio *stdio, struct error *err) {
    struct session_plan *plan = &session->plan;
    struct rlimit open_files;
    if (getrlimit(RLIMIT_NOFILE, &open_files) < 0) return error_set(err, errno, "read the descriptor limit");
    plan->launch = *program;
    launcher_plan_stdio(&plan->launch, stdio);
    umask(plan->umask = umask(0));
    plan->open_files = open_files.rlim_cur;
    plan->most_open_files = open_files.rlim_max;
    SCOPED_FD sealed = bytes_seal(session_plan_encode(*plan));
    if (sealed < 0) return error_set(err, errno, "hand over the plan");
    return launcher_send(&(struct launcher){.channel = session->channel}, MESSAGE_PLAN, 0, sealed, err);
}

/* A guest that has been sent the program may have run it, whatever it says. */
static struct exec_event failure_of(struct message *message) {
    struct error *err = &message->error;
    const int errnum = err->errnum > 0 && err->errnum <= MAX_ERRNO ? err->errnum : EIO;
    const char *text = text_printable(text_slice(err->text, strnlen(err->text, sizeof err->text)));
    error_set_code(err, ERROR_MAY_HAVE_STARTED, 0, "%s", text);
    err->errnum = errnum;
    return (struct exec_event){EXEC_FAILED, .error = err,
                               .result = message->kind != MESSAGE_EXEC_FAILED ? START_SETUP_FAILED
                                         : errnum == ENOENT                   ? START_NOT_FOUND
                                                                              : START_NOT_EXECUTABLE};
}

struct exec_event guest_session_event_of(struct message *message, bool has_started) {
    const int status = message->value, stop = WSTOPSIG(status);
    if (!has_started)
        return message->kind == MESSAGE_STARTED ? (struct exec_event){.kind = EXEC_STARTED}
                                                : failure_of(message);
    if (message->kind == MESSAGE_STOPPED)
        return (struct exec_event){
            EXEC_STOPPED, .signal = stop == SIGTSTP || stop == SIGTTIN || stop == SIGTTOU ? stop : SIGSTOP};
    if (message->kind == MESSAGE_EXITED && (WIFEXITED(status) || WTERMSIG(status) < NSIG))
        return (struct exec_event){EXEC_EXITED, .exit = launcher_exit(message)};
    return (struct exec_event){EXEC_SANDBOX_ENDED, .exit.signal = SIGKILL};
}

void guest_session_on_message(void *owner) {
    struct guest_session *session = owner;
    struct message message;
    if (fd_receive_data(session->channel, &message, sizeof message, MSG_DONTWAIT) != sizeof message)
        message =
            (struct message){MESSAGE_REFUSED, .error.text = "the guest ended before it reported a start"};
    struct exec_event event = guest_session_event_of(&message, session->has_started);
    if (event.kind == EXEC_EXITED && message.error.errnum > 0) session->write_error = message.error.errnum;
    if (session->write_error && !event.exit.code && !event.exit.signal) event.exit.code = STATUS_NOT_WRITTEN;
    SCOPED_FD terminal = event.terminal = event.kind == EXEC_STOPPED ? -1 : fd_take(&session->terminal);
    session->has_started = true;
    if (event.kind != EXEC_STARTED && event.kind != EXEC_STOPPED) {
        loop_cancel(&session->messages);
        fd_drop(&session->channel);
        session->is_in_use = false;
    }
    if (session->observer) session->observer(session->owner, &event);
}

void guest_session_close(struct guest_session *session) {
    ARENA_SCOPE;
    if (session->is_in_use) shutdown(session->channel, SHUT_RDWR);
    while (session->is_in_use) guest_session_on_message(session);
}
