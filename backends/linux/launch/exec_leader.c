/* The session leader of a program that aasm exec starts. It is to that program what init is to the run's: the
 * parent that lets Ctrl-Z stop it, passes signals in and stops out, and reaps. It is a fork of init, and so
 * is non-dumpable and has no capabilities. */
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/redirects.h"
#include "backends/linux/launch/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* Init's working directory is in the mediator's procfs. */
bool leave_init(struct launch *launch, struct error *err) {
    const int needed[] = {launch->channel, launch->ruleset, launch->inits_link};
    if (!fd_close_others(STDERR_FILENO + 1, needed, COUNT(needed)))
        return error_set(err, errno, "close_range");
    if (chdir("/") < 0) return error_set(err, errno, "chdir");
    if (prctl(PR_SET_NAME, "aasm-session", 0, 0, 0) < 0) return error_set(err, errno, "set its name");
    return prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0 || error_set(err, errno, "become a subreaper");
}

/* None comes for a terminal that is to be made here. */
bool receive_standard_descriptors(struct launch *launch, struct error *err) {
    for (int number = 0; number <= STDERR_FILENO; number++) {
        struct message message;
        SCOPED_FD fd = -1;
        bool is_terminal = launch->plan.terminal_fds >> number & 1;
        if (fd_receive(launch->channel, &message, sizeof message, &fd) != sizeof message ||
            message.kind != MESSAGE_DESCRIPTOR || (fd < 0 && !is_terminal))
            return error_set(err, 0, "descriptor %d did not come", number);
        if (fd >= 0 && dup2(fd, number) < 0) return error_set(err, errno, "dup2");
        if (is_terminal && launch->terminal < 0) launch->terminal = fd_take(&fd);
    }
    return true;
}

/* If the program's process has failed, the link has closed, and its reason is given later. */
bool pass_listener_to_init(struct launch *launch, struct error *err) {
    struct inherited_file files[STDERR_FILENO + 1];
    SCOPED_FD inits_link = fd_take(&launch->inits_link);
    SCOPED_FD listener = -1;
    if (fd_receive(launch->link, &(char){0}, 1, &listener) < 0) return error_set(err, errno, "receive it");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (!inherited_file_of(fd, &files[fd])) return error_set(err, errno, "descriptor %d", fd);
    return fd_send(inits_link, files, sizeof files, listener) || error_set(err, errno, "send it");
}

/* Nobody could report its end otherwise. If the leader is gone already, the wait for it fails. */
bool tie_to_leader(struct launch *launch, struct error *err) {
    (void)launch;
    return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 ||
           error_set(err, errno, "set the parent-death signal");
}

/* The file mediator changes its own umask and limit. A run in the background may ignore SIGINT, and an exec
 * is not part of that job. The C library refuses the signals that it uses itself. */
bool restore_defaults(struct launch *launch, struct error *err) {
    umask(launch->umask);
    for (int number = 1; number < NSIG; number++)
        if (signal(number, SIG_DFL) == SIG_ERR && errno != EINVAL) return error_set(err, errno, "signal");
    return setrlimit(RLIMIT_FSIZE, &launch->file_size) == 0 || error_set(err, errno, "file size limit");
}

/* The job may have left the program in a private directory, and no shim is here to ask where that is. */
bool follow_redirect(struct launch *launch, struct error *err) {
    const char *path = launch->plan.argv.items[0];
    (void)err;
    if (!file_mediator.plan || *path != '/') return true;
    const struct crossing crossing = redirects_find("/", path, false);
    if (crossing.redirect)
        launch->program_path = text_format("%s%s", crossing.instead, path + crossing.length);
    return true;
}

/* The supervisor's check and the mediator need that. Landlock keeps every program from tracing this process,
 * and the mediator opens none of its files for them. */
bool become_dumpable(struct launch *launch, struct error *err) {
    (void)launch;
    return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0 || error_set(err, errno, "prctl");
}

/* The link closes when the program is executed, or when its process dies. The job may stop that process, so
 * the supervisor can give up meanwhile. */
bool release_program(struct launch *launch, struct error *err) {
    struct pollfd sources[] = {{launch->link, POLLIN, 0}, {launch->channel, POLLRDHUP, 0}};
    if (!fd_send(launch->link, "", 1, -1) && errno != EPIPE) return error_set(err, errno, "send");
    if (poll(sources, COUNT(sources), -1) < 0) return error_set(err, errno, "poll");
    return sources[0].revents || error_set(err, 0, "the caller has gone");
}

/* False once no process is left. */
static bool reap(struct launch *launch) {
    int status = 0;
    pid_t child = 0;
    if (read(launch->children, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) < 0)
        return false;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (child != launch->program) continue;
        if (!send_message(launch, WIFSTOPPED(status) ? MESSAGE_STOPPED : MESSAGE_EXITED, status, -1))
            return false;
        if (WIFSTOPPED(status)) continue;
        launch->program = 0;
        fd_drop(&launch->terminal);
    }
    return !child;
}

/* False once the supervisor has hung up. */
static bool handle_message(const struct launch *launch) {
    struct message message;
    if (read(launch->channel, &message, sizeof message) == sizeof message) {
        signal_program(launch, message.kind, message.value);
        return true;
    }
    signal_program(launch, MESSAGE_SIGNAL_GROUP, SIGHUP);
    signal_program(launch, MESSAGE_SIGNAL_GROUP, SIGCONT);
    return false;
}

static _Noreturn void serve(struct launch *launch) {
    struct pollfd sources[] = {{launch->children, POLLIN, 0}, {launch->channel, POLLIN, 0}};
    /* A pipe must see its end when the program closes it. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) dup2(launch->children, fd);
    EACH (fd, &launch->plan.kept_fds) close((int)*fd);
    close(launch->ruleset);
    close(launch->link);
    for (bool serving = send_message(launch, MESSAGE_STARTED, 0, -1); serving;) {
        if (TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) < 0) break;
        if (sources[1].revents && !handle_message(launch)) sources[1].fd = -1;
        serving = !sources[0].revents || reap(launch);
    }
    _exit(0);
}

void lead_session(const struct step *steps, struct launch *launch) {
    run_or_refuse(steps, launch);
    if (launch->outcome->kind != MESSAGE_STARTED) refuse(launch, launch->outcome);
    serve(launch);
}

void lead_exec(const struct launch *inits, int channel, int inits_link) {
    struct launch launch = LAUNCH_NONE;
    launch.program_steps = exec_program_steps;
    launch.channel = channel;
    launch.inits_link = inits_link;
    launch.ruleset = inits->ruleset;
    launch.open_files = inits->open_files;
    launch.file_size = inits->file_size;
    launch.umask = inits->umask;
    lead_session(exec_leader_steps, &launch);
}
