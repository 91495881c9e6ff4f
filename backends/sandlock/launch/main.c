/* aasm-launch-sandlock: the launcher as Sandlock's command. Sandlock leaves it only the standard descriptors,
 * so the supervisor's channel is its standard input, and the program's descriptors come by message. */
#include "backends/linux/launch/launch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

static bool block_signals(struct launch *launch, struct error *err) {
    sigset_t all;
    (void)launch;
    sigfillset(&all);
    return sigprocmask(SIG_SETMASK, &all, NULL) == 0 || error_set(err, errno, "sigprocmask");
}

/* Sandlock makes us the leader of a process group, and a leader cannot call setsid. So a child goes on
 * instead. */
static bool fork_init(struct launch *launch, struct error *err) {
    pid_t child = _Fork();
    (void)launch;
    if (child < 0) return error_set(err, errno, "fork");
    /* We die with Sandlock, and the supervisor learns of that only from init's end. */
    if (!child)
        return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 ||
               error_set(err, errno, "set the parent-death signal");
    close_range(0, ~0U, 0);
    _exit(waitpid(child, NULL, 0) == child ? 0 : STATUS_REFUSED);
}

static bool receive_descriptor(const struct launch *launch) {
    struct message message;
    SCOPED_FD fd = -1;
    if (fd_receive(launch->channel, &message, sizeof message, &fd) != sizeof message ||
        message.kind != MESSAGE_DESCRIPTOR)
        return false;
    return fd == message.value ? fcntl(fd_take(&fd), F_SETFD, 0) == 0 : dup2(fd, message.value) >= 0;
}

/* The channel first moves above every number that the program is to have. */
static bool receive_descriptors(struct launch *launch, struct error *err) {
    uint32_t highest = STDERR_FILENO;
    EACH (fd, &launch->plan.kept_fds) highest = *fd > highest ? *fd : highest;
    int channel = fcntl(launch->channel, F_DUPFD_CLOEXEC, highest + 1);
    if (channel < 0) return error_set(err, errno, "move the channel");
    launch->channel = channel;
    for (size_t left = STDERR_FILENO + 1 + launch->plan.kept_fds.count; left; left--)
        if (!receive_descriptor(launch)) return error_set(err, errno, "put them in place");
    return true;
}

/* Init stays dumpable, since Sandlock has to read its memory to carry out its calls. The program's own
 * Landlock domain keeps it from tracing init. */
static const struct step steps[] = {
    {"block signals", block_signals},
    {"fork init", fork_init},
    {"become init", become_init},
    {"hand over init", send_init},
    {"open a session", open_session},
    {"adopt orphans", adopt_orphans},
    {"read the plan", read_plan},
    {"receive descriptors", receive_descriptors},
    {"close stray descriptors", close_strays},
    {"raise the descriptor limit", raise_descriptor_limit},
    {"create the Landlock ruleset", create_ruleset},
    {"open a terminal", open_terminal},
    {"fork the program's process", fork_program},
    {"fill the Landlock ruleset", fill_ruleset},
    {"drop capabilities", drop_init_capabilities},
    {"forbid new privileges", forbid_new_privileges},
    {"watch for children", watch_children},
    {"take the listener", take_listener},
    {"wait for the supervisor's check", await_check},
    {0},
};

int main(void) {
    static struct launch launch = LAUNCH_NONE;
    struct stat input;
    if (fstat(STDIN_FILENO, &input) < 0 || !S_ISSOCK(input.st_mode)) {
        fputs("aasm-launch-sandlock is started by \"aasm run\", and has no use by itself\n", stderr);
        return STATUS_USAGE;
    }
    launch.channel = STDIN_FILENO;
    launch.program_steps = subreaper_program_steps;
    run_or_refuse(steps, &launch);
    start_and_serve(&launch);
}
