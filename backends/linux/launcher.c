#include "backends/linux/launcher.h"

#include "base/fd.h"
#include "base/os/install.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { LAST_MESSAGE_MILLISECONDS = 100 };

const char *launcher_path(void) { return install_path("libexec/aasm/aasm-launch"); }

bool launcher_open_channel(struct launcher *launcher, int *theirs, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    launcher->channel = ends[0];
    *theirs = ends[1];
    return true;
}

static bool is_taken(const struct stdio *stdio, int number) {
    EACH (fd, &stdio->fds)
        if (fd->theirs == number) return true;
    return number <= STDERR_FILENO;
}

bool launcher_spawn(struct launcher *launcher, const struct stdio *stdio, const strings *flags,
                    struct error *err) {
    SCOPED_FD theirs = -1;
    VEC(struct spawn_fd) fds = {0};
    strings argv = {0};
    int channel_number = 0;
    if (!launcher_open_channel(launcher, &theirs, err)) return false;
    while (is_taken(stdio, channel_number)) channel_number++;
    EACH (fd, &stdio->fds) PUSH(&fds, *fd);
    PUSH(&fds, (struct spawn_fd){theirs, channel_number});
    PUSH(&argv, "aasm-launch");
    PUSH(&argv, text_format("%d", channel_number));
    EACH (flag, flags) PUSH(&argv, *flag);
    PUSH(&argv, NULL);
    /* The program's environment travels in the plan, where it cannot affect the launcher. */
    const struct spawn request = {launcher_path(), argv.items, .fds = fds.items, .fd_count = fds.count,
                                  .flags = SPAWN_BLOCK_SIGNALS};
    return spawn(&request, &launcher->process, err);
}

/* If the launcher has exited, this succeeds: its reason is the next message to be received. */
bool launcher_send(const struct launcher *launcher, enum message_kind kind, int value, int fd,
                   struct error *err) {
    const struct message message = {.kind = kind, .value = value};
    if (fd_send(launcher->channel, &message, sizeof message, fd) || errno == EPIPE || errno == ECONNRESET)
        return true;
    return error_set(err, errno, "send a message to the launcher");
}

bool launcher_send_plan(const struct launcher *launcher, const struct launch_plan *plan, struct error *err) {
    SCOPED_FD sealed = bytes_seal(launch_plan_encode(plan));
    if (sealed < 0) return error_set(err, errno, "hand over the plan");
    return launcher_send(launcher, MESSAGE_PLAN, 0, sealed, err);
}

void launcher_post(int channel, enum message_kind kind, int value) {
    const struct message message = {.kind = kind, .value = value};
    send(channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void launcher_plan_stdio(struct launch_plan *plan, const struct stdio *stdio) {
    EACH (fd, &stdio->fds)
        if (fd->theirs > STDERR_FILENO) PUSH(&plan->kept_fds, (uint32_t)fd->theirs);
    plan->terminal_fds = stdio->terminal_fds;
    plan->foreground = stdio->foreground;
    plan->terminal_modes = (struct bytes){&stdio->modes, sizeof stdio->modes};
    plan->terminal_size = (struct bytes){&stdio->size, sizeof stdio->size};
}

struct exit_status launcher_exit(const struct message *message) {
    int status = message->value;
    return WIFEXITED(status) ? (struct exit_status){WEXITSTATUS(status), 0}
                             : (struct exit_status){0, WTERMSIG(status)};
}

/* NULL for a message that carries no descriptor. */
static int *descriptor_of(struct launcher *launcher, enum message_kind kind) {
    switch (kind) {
    case MESSAGE_INIT: return &launcher->init;
    case MESSAGE_NETWORK: return &launcher->network;
    case MESSAGE_TERMINAL: return &launcher->terminal;
    case MESSAGE_LISTENER: return &launcher->listener;
    case MESSAGE_TRACE_BUFFER: return &launcher->trace_buffer;
    case MESSAGE_PROGRAM: return &launcher->program;
    case MESSAGE_MOUNTS: return &launcher->mounts;
    case MESSAGE_TMPFS: return &launcher->tmpfs;
    case MESSAGE_GUARD: return &launcher->guard;
    default: return NULL;
    }
}

enum received { RECEIVED_DESCRIPTOR, RECEIVED_OUTCOME, RECEIVED_NOTHING };

/* If init is killed, the program's process can still hold the channel open, while it waits for init to answer
 * a call. */
static bool await_message(const struct launcher *launcher) {
    struct pollfd watched[] = {{launcher->channel, POLLIN, 0}, {launcher->init, POLLIN, 0}};
    return TEMP_FAILURE_RETRY(poll(watched, COUNT(watched), -1)) < 0 || watched[0].revents ||
           poll(watched, 1, LAST_MESSAGE_MILLISECONDS) > 0;
}

static enum received receive(struct launcher *launcher, struct message *message) {
    SCOPED_FD fd = -1;
    ssize_t got = !await_message(launcher) ? 0 : fd_receive(launcher->channel, message, sizeof *message, &fd);
    if (got != sizeof *message) {
        error_set(&message->error, got < 0 ? errno : 0, "the launcher ended before it reported a start");
        return RECEIVED_NOTHING;
    }
    int *descriptor = descriptor_of(launcher, message->kind);
    if (descriptor) *descriptor = fd_take(&fd);
    return descriptor ? RECEIVED_DESCRIPTOR : RECEIVED_OUTCOME;
}

bool launcher_await(struct launcher *launcher, const int *descriptor, struct error *err) {
    struct message message;
    while (*descriptor < 0) {
        if (receive(launcher, &message) == RECEIVED_DESCRIPTOR) continue;
        *err = message.error;
        return false;
    }
    return true;
}

enum start_result launcher_release(struct launcher *launcher, struct error *err) {
    struct message message;
    enum received received = RECEIVED_DESCRIPTOR;
    if (!launcher_send(launcher, MESSAGE_RELEASE, 0, -1, err)) return START_SETUP_FAILED;
    while (received == RECEIVED_DESCRIPTOR) received = receive(launcher, &message);
    *err = message.error;
    if (received == RECEIVED_NOTHING) {
        err->code = ERROR_MAY_HAVE_STARTED;
        return START_SETUP_FAILED;
    }
    if (message.kind == MESSAGE_EXEC_FAILED)
        return err->errnum == ENOENT ? START_NOT_FOUND : START_NOT_EXECUTABLE;
    return message.kind == MESSAGE_STARTED ? START_RUNNING : START_SETUP_FAILED;
}

bool launcher_prefer_its_failure(struct launcher *launcher, struct error *err) {
    struct message message;
    while (poll(&(struct pollfd){launcher->channel, POLLIN, 0}, 1, LAST_MESSAGE_MILLISECONDS) > 0 &&
           receive(launcher, &message) != RECEIVED_NOTHING)
        if (message.kind == MESSAGE_REFUSED) *err = message.error;
    return false;
}

void launcher_cancel(struct launcher *launcher) {
    struct message message;
    if (launcher->init >= 0 || !launcher->process.pid || shutdown(launcher->channel, SHUT_WR) < 0) return;
    while (launcher->init < 0 && receive(launcher, &message) != RECEIVED_NOTHING) continue;
}

void launcher_close(struct launcher *launcher) {
    int *const descriptors[] = {&launcher->channel,  &launcher->init,     &launcher->network,
                                &launcher->terminal, &launcher->listener, &launcher->trace_buffer,
                                &launcher->program,  &launcher->mounts,   &launcher->guard,
                                &launcher->tmpfs};
    for (size_t i = 0; i < COUNT(descriptors); i++) fd_drop(descriptors[i]);
}
