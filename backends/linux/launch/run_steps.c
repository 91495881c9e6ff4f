/* Runs the tables of steps, in init and in the program's process, and reports the first failure. */
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/launch/launch.h"
#include "base/os/process.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

static bool run_steps(const struct step *step, struct launch *launch, struct error *err) {
    for (; step->name; step++)
        if (!step->run(launch, err)) return error_wrap(err, step->name);
    return true;
}

/* If the message is lost, the supervisor sees the channel close before the start, and refuses as well. */
void refuse(const struct launch *launch, const struct message *message) {
    send(launch->channel, message, sizeof *message, MSG_NOSIGNAL);
    kill_all(launch);
    _exit(STATUS_REFUSED);
}

void run_or_refuse(const struct step *steps, struct launch *launch) {
    struct message failure = {.kind = MESSAGE_REFUSED};
    if (!run_steps(steps, launch, &failure.error)) refuse(launch, &failure);
}

/* It reports through memory that it shares with init, since the policy's filter may leave it no system call
 * to report with. */
static _Noreturn void become_program(struct launch *launch) {
    const strings *argv = &launch->plan.argv;
    if (!run_steps(launch->program_steps, launch, &launch->outcome->error)) _exit(STATUS_REFUSED);
    launch->outcome->kind = MESSAGE_STARTED;
    if (!argv->count) _exit(0);
    environ = (char **)launch->plan.environment.items;
    execvp(launch->program_path ? launch->program_path : argv->items[0], (char *const *)argv->items);
    launch->outcome->error.errnum = errno;
    launch->outcome->kind = MESSAGE_EXEC_FAILED;
    _exit(STATUS_REFUSED);
}

/* Returns only in init. Does nothing the second time. */
bool fork_program(struct launch *launch, struct error *err) {
    int ends[2];
    if (launch->program) return true;
    struct message *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED) return error_set(err, errno, "map shared memory");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    *outcome = (struct message){.kind = MESSAGE_REFUSED, .error.text = "start the program: it was killed"};
    launch->outcome = outcome;
    launch->program = _Fork();
    if (launch->program < 0) return error_set(err, errno, "fork");
    launch->link = ends[launch->program ? 0 : 1];
    bool closed = close(ends[launch->program ? 1 : 0]) == 0;
    if (!launch->program) become_program(launch);
    return closed || error_set(err, errno, "close");
}

bool fork_unless_terminal(struct launch *launch, struct error *err) {
    if (launch->plan.terminal_fds || launch->plan.guard.file_server) return true;
    if (!fork_program(launch, err)) return false;
    return process_move_to_another_cpu(launch->program) || error_set(err, errno, "restore its CPU affinity");
}

/* The link closes when the program is executed, or when its process dies. Its last steps are mediated too. */
static bool await_exec(const struct launch *launch) {
    char byte = 0;
    if (send(launch->link, &byte, 1, MSG_NOSIGNAL) < 0 && errno != EPIPE) return false;
    while (!file_mediator.program_started) {
        /* In this order, a call of the executed program is never seen without the link's end. */
        struct pollfd sources[] = {{file_mediator.listener, POLLIN, 0}, {launch->link, POLLIN, 0}};
        if (poll(sources, COUNT(sources), -1) < 0) return false;
        file_mediator.program_started = sources[1].revents;
        if (!sources[1].revents) file_mediator_serve(sources[0].revents);
    }
    return read(launch->link, &byte, 1) >= 0 || errno == ECONNRESET;
}

void start_and_serve(struct launch *launch) {
    struct message outcome = {.kind = MESSAGE_REFUSED};
    umask(launch->umask = umask(0));
    if (getrlimit(RLIMIT_FSIZE, &launch->file_size) == 0 && await_exec(launch))
        outcome = *launch->outcome;
    else
        error_set(&outcome.error, errno, "start the program");
    if (outcome.kind != MESSAGE_STARTED) refuse(launch, &outcome);
    serve_as_init(launch);
}
