/* aasm stop */
#include "base/fd.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/commands/running_run.h"
#include "runner/log.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

enum { DEFAULT_GRACE_SECONDS = 10, CONTINUE_POLL_MILLISECONDS = 10 };

static const char usage[] = "Ends a run. The program gets SIGTERM, and the job is killed if it is still "
                            "there after 10 seconds. The command returns once the run has ended.\n"
                            "\n"
                            "Usage: aasm stop [RUN_ID...] [OPTIONS]\n"
                            "\n"
                            "With no RUN_ID, aasm takes this project's run.\n";

/* The kernel says whose socket it is. A second connection shows that the id had not been reused by then. */
static int open_supervisor(const char *state, const struct running *run) {
    struct ucred peer = {0};
    SCOPED_FD first = running_connect(state, run);
    SCOPED_FD pidfd = getsockopt(first, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0
                          ? pidfd_of(peer.pid)
                          : -1;
    SCOPED_FD second = pidfd >= 0 ? running_connect(state, run) : -1;
    return second >= 0 ? fd_take(&pidfd) : -1;
}

static bool ends_within(int pidfd, int milliseconds) {
    return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, milliseconds) == 1;
}

/* A program that wants the terminal stops the run again. */
static void keep_going(const struct running *run, int supervisor) {
    if (running_is_stopped(run)) pidfd_signal(supervisor, SIGCONT);
}

static bool stop(const char *state, const struct running *run, uint32_t grace, struct error *err) {
    const char *note = NULL;
    SCOPED_FD supervisor = open_supervisor(state, run);
    /* A shell ends a stopped job in the same way. */
    if (running_is_stopped(run) && pidfd_signal(supervisor, SIGTERM)) keep_going(run, supervisor);
    SCOPED_FD connection = control_ask(
        state, run, &(struct control_request){.kind = CONTROL_STOP, .seconds = grace}, &note, err);
    if (connection < 0 && err->errnum != ESRCH && (err->errnum != ETIMEDOUT || supervisor < 0)) return false;
    const int64_t deadline = clock_milliseconds() + (int64_t)grace * 1000;
    while (supervisor >= 0 && !ends_within(supervisor, CONTINUE_POLL_MILLISECONDS)) {
        keep_going(run, supervisor);
        if (connection < 0 && err->errnum == ETIMEDOUT && clock_milliseconds() > deadline)
            pidfd_signal(supervisor, SIGKILL);
    }
    return true;
}

int command_stop(char **arguments) {
    struct options options = options_defaults();
    strings ids = {0};
    int status = 0;
    if (!options_parse_among_words(&options, FOR_STOP, arguments, &ids)) return STATUS_USAGE;
    if (options.help) return help_print(usage, FOR_STOP, "");
    const uint64_t grace = options.grace.given ? options.grace.value : DEFAULT_GRACE_SECONDS;
    if (!ids.count) PUSH(&ids, NULL);
    EACH (id, &ids) {
        struct running run;
        struct error err;
        if (running_run_find(&options.host_env, *id, &run, &err) &&
            stop(options.host_env.state, &run, grace < UINT32_MAX ? (uint32_t)grace : UINT32_MAX, &err))
            status |= print_text(text_format("%s\n", run.id));
        else
            status = running_run_fail(&err);
    }
    return status;
}
