#include "backends/linux/exec.h"

#include "backends/linux/seccomp/built_in.h"
#include "backends/linux/verify.h"
#include "base/fd.h"
#include "policy/lower/environment.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct linux_exec {
    struct exec base;
    struct linux_sandbox *sandbox; /* NULL if this place is free */
    int channel, terminal;
    bool has_started;
    exec_observer *observer; /* NULL once the end has been reported */
    void *owner;
    struct loop_source messages;
};

static struct linux_exec *exec_of(struct exec *base) { return CONTAINER_OF(base, struct linux_exec, base); }

static int number_of(const struct linux_exec *exec) { return (int)(exec - exec->sandbox->execs) + 1; }

static int *listener_of(const struct linux_exec *exec) {
    return &exec->sandbox->mediator.exec_listeners[number_of(exec) - 1];
}

static bool is_ready(int fd, short event) { return poll(&(struct pollfd){fd, event, 0}, 1, 0) == 1; }

static void send_signal(struct exec *base, int signal, enum signal_target target) {
    launcher_post(exec_of(base)->channel,
                  target == SIGNAL_PROGRAM ? MESSAGE_SIGNAL_PROGRAM : MESSAGE_SIGNAL_GROUP, signal);
}

static void set_foreground(struct exec *base, bool foreground) {
    launcher_post(exec_of(base)->channel, foreground ? MESSAGE_RESUME_FOREGROUND : MESSAGE_RESUME_BACKGROUND,
                  SIGCONT);
}

static void hang_up(struct exec *base) { shutdown(exec_of(base)->channel, SHUT_WR); }

static void report(struct linux_exec *exec, struct exec_event event) {
    exec_observer *observer = exec->observer;
    SCOPED_FD terminal = event.terminal = event.kind == EXEC_STOPPED ? -1 : fd_take(&exec->terminal);
    if (event.kind != EXEC_STARTED && event.kind != EXEC_STOPPED) exec->observer = NULL;
    if (observer) observer(exec->owner, &event);
}

static void fail(struct linux_exec *exec, enum start_result result, struct error *err) {
    if (err->errnum == EAGAIN && result == START_SETUP_FAILED)
        error_set(err, 0,
                  "the run has reached its limit on processes, and an exec takes two; end some, or start "
                  "the run with a higher --max-pids");
    hang_up(&exec->base);
    report(exec, (struct exec_event){EXEC_FAILED, .result = result, .error = err});
}

static void check_and_release(struct linux_exec *exec, int program) {
    const struct linux_sandbox *sandbox = exec->sandbox;
    struct expected_state expected;
    struct error err;
    if (verify_prepare(sandbox->namespaces, &expected, &err) &&
        verify_program(program, &expected, &sandbox->plan, &err)) {
        launcher_post(exec->channel, MESSAGE_RELEASE, 0);
        return;
    }
    error_wrap(&err, "check the program's process from outside");
    fail(exec, START_SETUP_FAILED, &err);
}

static void handle(struct linux_exec *exec, struct message *message, int *fd) {
    switch (message->kind) {
    case MESSAGE_TERMINAL: exec->terminal = fd_take(fd); break;
    case MESSAGE_LISTENER: *listener_of(exec) = fd_take(fd); break;
    case MESSAGE_PROGRAM: check_and_release(exec, *fd); break;
    case MESSAGE_STARTED:
        exec->has_started = true;
        report(exec, (struct exec_event){.kind = EXEC_STARTED});
        break;
    case MESSAGE_EXEC_FAILED:
        fail(exec, message->error.errnum == ENOENT ? START_NOT_FOUND : START_NOT_EXECUTABLE, &message->error);
        break;
    case MESSAGE_STOPPED:
        report(exec, (struct exec_event){EXEC_STOPPED, .signal = WSTOPSIG(message->value)});
        break;
    case MESSAGE_EXITED:
        report(exec, (struct exec_event){EXEC_EXITED, .exit = launcher_exit(message)});
        break;
    default: fail(exec, START_SETUP_FAILED, &message->error);
    }
}

static void forget(struct linux_exec *exec) {
    struct error err = {.text = "the sandbox has ended, or has no descriptor to spare"};
    if (!exec->has_started) fail(exec, START_SETUP_FAILED, &err);
    report(exec, (struct exec_event){EXEC_SANDBOX_ENDED, .exit.signal = SIGKILL});
    loop_cancel(&exec->messages);
    fd_drop(listener_of(exec));
    fd_drop(&exec->channel);
    exec->sandbox = NULL;
}

static void on_message(void *owner) {
    struct linux_exec *exec = owner;
    struct message message;
    SCOPED_FD fd = -1;
    ssize_t got = fd_receive(exec->channel, &message, sizeof message, &fd);
    if (got == sizeof message) {
        handle(exec, &message, &fd);
    } else if (got < 0 && errno == EMFILE) {
        error_set(&message.error, errno, "receive a descriptor");
        fail(exec, START_SETUP_FAILED, &message.error);
    } else {
        forget(exec);
    }
}

void linux_execs_end(struct linux_sandbox *sandbox) {
    for (struct linux_exec *exec = sandbox->execs; exec && exec < sandbox->execs + MAX_EXECS; exec++) {
        ARENA_SCOPE;
        if (exec->sandbox) shutdown(exec->channel, SHUT_RDWR);
        while (exec->sandbox) on_message(exec);
    }
}

static bool has_own_terminals(const struct launch_plan *plan) {
    EACH (op, &plan->mounts)
        if (op->kind == MOUNT_DEVPTS) return true;
    return false;
}

/* For a sandbox with no devpts of its own. */
static bool open_terminal(const struct launch_plan *plan, int *master, int *slave, struct error *err) {
    *master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (*master < 0 || unlockpt(*master) < 0) return error_set(err, errno, "open a pty");
    *slave = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return (*slave >= 0 && (!plan->switch_account || fchown(*slave, plan->uid, plan->gid) == 0)) ||
           error_set(err, errno, "set up the pty");
}

static bool has_file(const struct stdio *stdio) {
    struct stat status;
    EACH (fd, &stdio->fds)
        if (fstat(fd->ours, &status) == 0 && S_ISREG(status.st_mode)) return true;
    return false;
}

/* Init has the mounts, the Landlock ruleset and the guard already. With `traps_opens`, the file mediator can
 * open /dev/stdout and its kin for the program. */
static struct launch_plan plan_for(const struct linux_sandbox *sandbox, const struct exec_request *request,
                                   bool traps_opens) {
    const struct launch_plan *runs = &sandbox->plan;
    struct launch_plan plan = {
        .uid = runs->uid,
        .gid = runs->gid,
        .switch_account = runs->switch_account,
        .mediated = runs->mediated,
        .built_in_filter =
            built_in_filter(sandbox->mediator.rule_groups | (traps_opens ? RULE_GROUP(RULES_OPENS) : 0)),
        .filter_without_listener = runs->filter_without_listener,
        .policy_filter = runs->policy_filter,
        .workdir = runs->workdir,
        .argv = request->argv,
    };
    plan.limits = runs->limits;
    launcher_plan_stdio(&plan, &request->stdio);
    EACH (entry, &runs->environment) PUSH(&plan.environment, *entry);
    if (*request->term) environment_set(&plan.environment, "TERM", request->term);
    return plan;
}

/* It all fits in the new channel, where it waits for the session leader. */
static bool send_request(const struct linux_sandbox *sandbox, const struct exec_request *request, int channel,
                         int slave, struct error *err) {
    const struct launcher launcher = {.channel = channel};
    const struct launch_plan plan = plan_for(sandbox, request, slave >= 0 || has_file(&request->stdio));
    if (!launcher_send_plan(&launcher, &plan, err)) return false;
    EACH (fd, &request->stdio.fds)
        if (!launcher_send(&launcher, MESSAGE_DESCRIPTOR, fd->theirs,
                           plan.terminal_fds >> fd->theirs & 1 ? slave : fd->ours, err))
            return false;
    return true;
}

static struct linux_exec *find_place(struct linux_sandbox *sandbox) {
    ARENA_USE(NULL);
    if (!sandbox->execs) {
        sandbox->execs = arena_alloc(MAX_EXECS, sizeof *sandbox->execs);
        sandbox->mediator.exec_listeners = arena_alloc(MAX_EXECS, sizeof(int));
        for (size_t i = 0; i < MAX_EXECS; i++) sandbox->mediator.exec_listeners[i] = -1;
    }
    for (struct linux_exec *exec = sandbox->execs; exec < sandbox->execs + MAX_EXECS; exec++)
        if (!exec->sandbox) return exec;
    return NULL;
}

static bool start(struct linux_sandbox *sandbox, struct linux_exec *exec, const struct exec_request *request,
                  struct error *err) {
    struct launcher fresh = LAUNCHER_NONE;
    SCOPED_FD theirs = -1;
    SCOPED_FD master = -1;
    SCOPED_FD slave = -1;
    if (!is_ready(sandbox->launcher.channel, POLLOUT))
        return error_set(err, 0, "the sandbox is busy; try again");
    if (!launcher_open_channel(&fresh, &theirs, err)) return false;
    SCOPED_FD channel = fresh.channel;
    if (request->stdio.terminal_fds && !has_own_terminals(&sandbox->plan) &&
        !open_terminal(&sandbox->plan, &master, &slave, err))
        return false;
    if (!send_request(sandbox, request, channel, slave, err)) return false;
    if (!launcher_send(&sandbox->launcher, MESSAGE_EXEC, (int)(exec - sandbox->execs) + 1, theirs, err))
        return false;
    *exec = (struct linux_exec){{send_signal, set_foreground, hang_up},
                                sandbox,
                                fd_take(&channel),
                                fd_take(&master),
                                .observer = request->observer,
                                .owner = request->owner};
    loop_when_readable(sandbox->request->loop, &exec->messages, exec->channel, on_message, exec);
    return true;
}

struct exec *linux_sandbox_exec(struct sandbox *base, const struct exec_request *request, struct error *err) {
    struct linux_sandbox *sandbox = linux_sandbox_of(base);
    struct linux_exec *exec = find_place(sandbox);
    if (!exec)
        error_set(err, 0, "%d earlier execs still have processes in the sandbox; end some of those",
                  MAX_EXECS);
    return exec && start(sandbox, exec, request, err) ? &exec->base : NULL;
}
