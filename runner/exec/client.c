#include "runner/exec/client.h"

#include "base/fd.h"
#include "runner/control/client.h"
#include "runner/exec/protocol.h"
#include "runner/log.h"
#include "runner/supervisor/job_control.h"
#include "runner/supervisor/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

enum { SIGNAL_CHECK_MILLISECONDS = 500 };

/* Job control takes the program for a sandbox, whose `control` is the connection to the run. */
struct remote {
    struct sandbox sandbox;
    struct job_control job;
    struct loop *loop;
    struct loop_source messages;
    struct run_end end;
    bool has_ended, ended_with_run;
};

/* If it is lost, so is the run, which on_message reports. */
static void post(const struct sandbox *sandbox, enum exec_message_kind kind, int value) {
    (void)!exec_send(sandbox->control, (struct exec_message){kind, (uint32_t)value, NULL}, -1);
}

static void send_signal(struct sandbox *sandbox, int signal, enum signal_target target) {
    post(sandbox, target == SIGNAL_PROGRAM ? EXEC_MESSAGE_SIGNAL : EXEC_MESSAGE_SIGNAL_GROUP, signal);
}

static void set_foreground(struct sandbox *sandbox, bool foreground) {
    post(sandbox, EXEC_MESSAGE_FOREGROUND, foreground);
}

static const struct backend through_run = {
    .id = "exec", .signal = send_signal, .set_foreground = set_foreground};

static bool send_request(int connection, const struct stdio *stdio, const strings *argv, const char *term,
                         struct error *err) {
    struct exec_command command = {*argv,        term,       stdio->terminal_fds, stdio->foreground,
                                   stdio->modes, stdio->size};
    SCOPED_FD sealed = bytes_seal(exec_encode_command(&command));
    bool sent = sealed >= 0;
    for (uint32_t fd = 0; fd <= STDERR_FILENO; fd++)
        if (sent && !(stdio->terminal_fds >> fd & 1))
            sent = exec_send(connection, (struct exec_message){EXEC_MESSAGE_DESCRIPTOR, fd, NULL}, (int)fd);
    return (sent && exec_send(connection, (struct exec_message){.kind = EXEC_MESSAGE_COMMAND}, sealed)) ||
           error_set(err, errno, "send the command to the run");
}

/* A signal waits for the program, unless that is slow to start. */
static enum start_result await_start(struct remote *remote, struct error *err) {
    struct exec_message message;
    while (poll(&(struct pollfd){remote->sandbox.control, POLLIN, 0}, 1, SIGNAL_CHECK_MILLISECONDS) < 1)
        if (job_control_pending_end()) signal_reraise(job_control_pending_end(), false);
    if (!exec_receive(remote->sandbox.control, &message, &remote->sandbox.terminal))
        message = (struct exec_message){EXEC_MESSAGE_FAILED, START_SETUP_FAILED, "the run has ended"};
    if (message.kind == EXEC_MESSAGE_STARTED) return START_RUNNING;
    bool has_reason = message.kind == EXEC_MESSAGE_FAILED;
    error_set(err, 0, "%s", has_reason ? message.text : "it was killed before it had started");
    return has_reason && (message.value == START_NOT_FOUND || message.value == START_NOT_EXECUTABLE)
               ? (enum start_result)message.value
               : START_SETUP_FAILED;
}

static void on_message(void *owner) {
    struct remote *remote = owner;
    struct exec_message message = {0};
    SCOPED_FD none = -1;
    remote->ended_with_run = !exec_receive(remote->sandbox.control, &message, &none);
    if (!remote->ended_with_run && message.kind == EXEC_MESSAGE_STOPPED) {
        job_control_on_stop(&remote->job, (int)message.value);
        return;
    }
    if (!remote->ended_with_run && message.kind == EXEC_MESSAGE_EXITED)
        remote->end.exit.code = (int)message.value;
    else
        remote->end.exit.signal = message.kind == EXEC_MESSAGE_KILLED ? (int)message.value : SIGKILL;
    remote->has_ended = true;
    loop_cancel(&remote->messages);
}

/* So that a pipe ends when the program closes it. We keep standard error, and the terminal. */
static void release_descriptors(unsigned terminal_fds) {
    SCOPED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; nothing >= 0 && fd < STDERR_FILENO; fd++)
        if (!(terminal_fds >> fd & 1)) dup2(nothing, fd);
}

static bool follow(struct remote *remote, struct error *err) {
    struct job_control *job = &remote->job;
    struct run_end *end = &remote->end;
    /* A run that is stopped reads nothing. */
    if (fcntl(remote->sandbox.control, F_SETFL, O_NONBLOCK) < 0) return error_set(err, errno, "fcntl");
    if (!job_control_attach(job, &remote->sandbox, remote->loop, err)) return false;
    loop_when_readable(remote->loop, &remote->messages, remote->sandbox.control, on_message, remote);
    job_control_start(job);
    bool followed = loop_run(remote->loop, &remote->has_ended, err);
    end->interrupted = job->interrupted;
    end->interrupted_by_key = job->terminal.holding && job->terminal.last_signal_key == SIGINT;
    job_control_stop(job, end->exit.signal != 0);
    job_control_destroy(job);
    return followed;
}

static bool ask(struct remote *remote, const char *state, const struct running *run, struct error *err) {
    const char *note = NULL;
    remote->sandbox.control =
        control_ask(state, run, &(struct control_request){.kind = CONTROL_EXEC}, &note, err);
    if (remote->sandbox.control < 0 || !(remote->loop = loop_create(err))) return false;
    return job_control_block_signals(&remote->job, err);
}

int exec_in_run(const char *state, const struct running *run, const strings *argv, const char *term) {
    struct remote *remote = NEW(struct remote);
    struct stdio stdio = {.terminal_fds = terminal_find()};
    struct start *start = &remote->end.start;
    remote->sandbox = (struct sandbox){&through_run, -1, -1, -1};
    job_control_init(&remote->job, &stdio);
    bool is_sent = ask(remote, state, run, &start->error) &&
                   send_request(remote->sandbox.control, &stdio, argv, term, &start->error);
    start->result = is_sent ? await_start(remote, &start->error) : START_SETUP_FAILED;
    if (start->result == START_RUNNING) {
        release_descriptors(stdio.terminal_fds);
        if (!follow(remote, &start->error)) start->result = START_SETUP_FAILED;
    }
    if (start->result != START_RUNNING)
        log_line("error: cannot run %s in run %.8s: %s", argv->items[0], run->id, start->error.text);
    else if (remote->ended_with_run)
        log_line("run %.8s has ended, and %s with it", run->id, argv->items[0]);
    return supervisor_exit_status(&remote->end);
}
