/* What init does while the program runs. No process of the sandbox outlives init. */
#include "backends/linux/file_mediator/execs.h"
#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/set_ids.h"
#include "backends/linux/launch/abandoned.h"
#include "backends/linux/launch/launch.h"
#include "base/os/descendants.h"
#include "base/os/proc.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { OWN_SOURCES = 3 };

bool watch_children(struct launch *launch, struct error *err) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    /* It wakes us when somebody waits for one of the file mediator's leases. */
    sigaddset(&child, SIGIO);
    launch->children = signalfd(-1, &child, SFD_CLOEXEC);
    return launch->children >= 0 || error_set(err, errno, "signalfd");
}

struct owners {
    VEC(long) uids;
    VEC(pid_t) processes; /* one of each */
};

static void note_owner(pid_t process, void *argument) {
    struct owners *owners = argument;
    long uid = proc_field(process, "status", "Uid:", 10);
    EACH (known, &owners->uids)
        if (*known == uid) return;
    PUSH(&owners->uids, uid);
    PUSH(&owners->processes, process);
}

static void deliver(const struct launch *launch, pid_t recipients, int signal) {
    if (recipients)
        kill(recipients, signal);
    else
        descendants_signal(launch->init, signal);
}

/* `recipients` is as for kill(2), or 0 for every descendant. Without CAP_KILL, it is sent once as each user.
 */
static void send_signal(const struct launch *launch, pid_t recipients, int signal) {
    struct owners owners = {0};
    if (!capabilities_outrun_signals(launch->plan.capabilities)) {
        deliver(launch, recipients, signal);
        return;
    }
    ARENA_SCOPE;
    descendants_each(launch->init, note_owner, &owners);
    EACH (process, &owners.processes) {
        if (credentials_assume_owner_of(*process)) deliver(launch, recipients, signal);
    }
    identity_leave();
}

/* Parents first, or one could exit at its child's death before it gets the signal. */
static void signal_all(const struct launch *launch, int signal) {
    if (launch->is_subreaper)
        send_signal(launch, 0, signal);
    else
        kill(-1, signal);
}

static bool has_children(void) {
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD;
}

static bool become_its_owner(pid_t process, void *unused) {
    (void)unused;
    ARENA_SCOPE;
    return credentials_assume_owner_of(process);
}

/* In a PID namespace the kernel does it, once init has exited. */
void kill_all(const struct launch *launch) {
    identity_leave();
    if (!launch->is_subreaper || !has_children()) return;
    descendants_end(capabilities_outrun_signals(launch->plan.capabilities) ? become_its_owner : NULL, NULL);
    identity_leave();
}

/* False once the program has ended. After MESSAGE_SIGNAL_ALL, false only once the last process has ended. */
static bool reap(struct launch *launch) {
    struct signalfd_siginfo signal;
    if (read(launch->children, &signal, sizeof signal) < 0) return false;
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        execs_note_wait(child, status);
        if (set_ids_note_wait(child, status) || child != launch->program) continue;
        if (WIFSTOPPED(status) && !send_message(launch, MESSAGE_STOPPED, status, -1)) return false;
        if (WIFSTOPPED(status)) continue;
        launch->status = status;
        launch->program = file_mediator.program = 0;
        if (!launch->ending) break;
    }
    if (!child) return true;
    if (child < 0 && errno != ECHILD) return false;
    if (child > 0) kill_all(launch);
    file_mediator_finish();
    struct message last = {.kind = MESSAGE_EXITED, .value = launch->status};
    last.alone = !has_children() && getrusage(RUSAGE_CHILDREN, &last.usage) == 0;
    /* If this is lost, the supervisor sees the channel close, and reports a kill. */
    TEMP_FAILURE_RETRY(send(launch->channel, &last, sizeof last, MSG_NOSIGNAL));
    return false;
}

void signal_program(const struct launch *launch, uint32_t kind, int signal) {
    pid_t group = kind == MESSAGE_SIGNAL_FOREGROUND ? tcgetpgrp(launch->terminal) : getpgid(launch->program);
    /* The program is free to join init's own group, which to kill(2) may be -1, and so every process. */
    pid_t recipients = group > 1 && group != getpgrp() ? -group : launch->program;
    if (kind == MESSAGE_RESUME_FOREGROUND && launch->terminal >= 0) tcsetpgrp(launch->terminal, group);
    if (kind == MESSAGE_RESUME_BACKGROUND && launch->terminal >= 0) tcsetpgrp(launch->terminal, getpgrp());
    /* Once it is reaped, its id may be another's. */
    if (launch->program)
        send_signal(launch, kind == MESSAGE_SIGNAL_PROGRAM ? launch->program : recipients, signal);
}

/* False once the supervisor is gone. With no descriptor to spare, an exec fails, since its channel closes. */
static bool handle_message(struct launch *launch) {
    struct message message;
    int channel = -1;
    ssize_t got = fd_receive(launch->channel, &message, sizeof message, &channel);
    if (got != sizeof message) return got < 0 && errno == EMFILE;
    if (message.kind == MESSAGE_EXEC) {
        execs_start(launch, message.value, channel);
    } else if (message.kind == MESSAGE_GUEST_UP) {
        file_mediator.guest_is_up = true;
        return send_message(launch, MESSAGE_GUEST_UP, 0, -1);
    } else if (message.kind == MESSAGE_SIGNAL_ALL) {
        launch->ending = true;
        signal_all(launch, message.value);
        signal_all(launch, SIGCONT);
    } else {
        signal_program(launch, message.kind, message.value);
    }
    return true;
}

/* False once init is to end. */
static bool serve_once(struct launch *launch) {
    struct pollfd sources[OWN_SOURCES + 2 * MAX_EXECS] __attribute__((uninitialized));
    sources[0] = (struct pollfd){launch->children, POLLIN, 0};
    sources[1] = (struct pollfd){launch->channel, POLLIN, 0};
    sources[2] = (struct pollfd){file_mediator.listener, POLLIN, 0};
    if (poll(sources, OWN_SOURCES + execs_watch(sources + OWN_SOURCES), file_mediator_flush()) < 0)
        return errno == EINTR;
    if (sources[2].revents) file_mediator_serve(sources[2].revents);
    execs_serve(sources + OWN_SOURCES);
    if (sources[0].revents || sources[1].revents) identity_leave();
    if ((sources[0].revents && !reap(launch)) || (sources[1].revents && !handle_message(launch)))
        return false;
    execs_forget_ended();
    return true;
}

void serve_as_init(struct launch *launch) {
    /* A pipe must see its end when the program closes it, not when the run ends. The numbers stay taken, or a
     * last message of ours could land in a file that is open for the program. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) dup2(launch->children, fd);
    EACH (fd, &launch->plan.kept_fds) close((int)*fd);
    close(launch->link);
    close(launch->release);
    if (send_message(launch, MESSAGE_STARTED, 0, -1))
        while (serve_once(launch)) continue;
    kill_all(launch);
    remove_abandoned_rundir(launch);
    _exit(0);
}
