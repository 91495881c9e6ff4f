/* aasm-launch CHANNEL_FD [--share-network] [--in-group] [--in-place [--wrapped]]
 *
 * Three processes each run one table of steps. The first failure in any of them refuses the launch.
 *
 *   launcher   creates init in new namespaces, maps its ids, makes its network, and exits
 *   init       PID 1: builds the root, gives up every privilege, starts the program, and then only reaps
 *   program    gives up every privilege, takes on seccomp and Landlock, and executes the program
 *
 * With --in-place there are no namespaces, and the launcher is init itself. With --wrapped it runs inside
 * another sandbox, which has left it only its standard descriptors.
 */
#include "backends/linux/launch/launch.h"
#include "base/number.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

struct step {
    const char *name;
    step_function *run;
};

static const struct step first_steps[] = {
    {"block signals", block_signals},
    {"receive the cgroup", receive_group},
    {"create namespaces", create_namespaces},
    {0},
};

static const struct step launcher_steps[] = {
    {"hand over init", hand_over_init},
    {"map user and group ids", map_identity},
    {"release init", release_init},
    {"create the network namespace", create_network},
    {0},
};

static step_function fork_early, fork_late;

static const struct step init_steps[] = {
    {"wait for the id map", await_identity_map},
    {"mount private storage", mount_tmpfs},
    {"open a session", open_session},
    /* Nothing above depends on the plan, so the supervisor works that out meanwhile. */
    {"read the plan", read_plan},
    {"close stray descriptors", close_strays},
    {"raise the descriptor limit", raise_descriptor_limit},
    {"create the Landlock ruleset", create_ruleset},
    /* The kernel is slow to compile a filter, so the program's process sees to that while the root is built.
     */
    {"fork the program's process", fork_early},
    {"limit private storage", limit_tmpfs},
    {"build the root", build_root},
    {"enter the root", enter_root},
    {"open a terminal", open_terminal},
    /* A controlling terminal is only passed on by fork. */
    {"fork the program's process", fork_late},
    {"fill the Landlock ruleset", fill_ruleset},
    {"join the network namespace", join_network},
    {"wait for the network", await_network},
    {"drop the account", drop_account},
    {"drop capabilities", drop_init_capabilities},
    {"forbid new privileges", forbid_new_privileges},
    {"shield init", shield_init},
    /* After the account and the capabilities, since changing either would undo it. */
    {"tie init to the supervisor", tie_to_supervisor},
    {"watch for children", watch_children},
    {"wait for the supervisor's check", await_check},
    {0},
};

/* No parent-death signal here: when the supervisor's channel closes, init has the tree to end. */
static const struct step subreaper_steps[] = {
    {"block signals", block_signals},
    {"become init", become_init},
    {"hand over init", hand_over_init},
    {"receive the cgroup", receive_group},
    {"join the cgroup", join_group},
    {"open a session", open_session},
    {"adopt orphans", adopt_orphans},
    {"read the plan", read_plan},
    {"receive descriptors", receive_descriptors},
    {"close stray descriptors", close_strays},
    {"raise the descriptor limit", raise_descriptor_limit},
    {"create the Landlock ruleset", create_ruleset},
    {"open a terminal", open_terminal},
    {"fork the program's process", fork_late},
    {"fill the Landlock ruleset", fill_ruleset},
    {"drop the account", drop_account},
    {"drop capabilities", drop_init_capabilities},
    {"forbid new privileges", forbid_new_privileges},
    {"shield init", shield_init},
    {"watch for children", watch_children},
    {"wait for the supervisor's check", await_check},
    {0},
};

static const struct step program_steps[] = {
    {"join the network namespace", join_network},
    {"drop the account", drop_account},
    {"drop capabilities", drop_capabilities},
    {"forbid new privileges", forbid_new_privileges},
    {"load the built-in filter", load_built_in_filter},
    {"ask for the supervisor's check", ask_for_check},
    /* Until every step of init's has held. Init's pivot has moved this process into the new root too. */
    {"wait for init", await_init},
    {"join a process group", join_process_group},
    {"enter the working directory", enter_workdir},
    {"apply Landlock", apply_ruleset},
    {"seal descriptors", seal_descriptors},
    {"restore limits and signals", restore_process},
    /* In the program and not in init, which has to keep working at any ceiling. */
    {"set resource limits", set_limits},
    /* Last, because it may deny any call but execve. */
    {"load the policy's filter", load_policy_filter},
    {0},
};

static bool run_steps(const struct step *step, struct launch *launch, struct error *err) {
    for (; step->name; step++)
        if (!step->run(launch, err)) return error_wrap(err, step->name);
    return true;
}

static _Noreturn void refuse(const struct launch *launch, const struct message *message) {
    /* If this is lost, the supervisor sees the channel close before the start, which refuses as well. */
    bool told = fd_send(launch->channel, message, sizeof *message, -1);
    (void)told;
    kill_all(launch);
    _exit(STATUS_REFUSED);
}

/* Reports through memory that it shares with init, since the policy's filter may leave it no call to do it
 * with. */
static _Noreturn void become_program(struct launch *launch) {
    const strings *argv = &launch->plan.argv;
    if (!run_steps(program_steps, launch, &launch->outcome->error)) _exit(STATUS_REFUSED);
    launch->outcome->kind = MESSAGE_STARTED;
    if (!argv->count) _exit(0);
    environ = (char **)launch->plan.environment.items;
    execvp(argv->items[0], (char *const *)argv->items);
    launch->outcome->error.errnum = errno;
    launch->outcome->kind = MESSAGE_EXEC_FAILED;
    _exit(STATUS_REFUSED);
}

/* Returns only in init. */
static bool fork_program(struct launch *launch, struct error *err) {
    int ends[2];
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

static bool fork_early(struct launch *launch, struct error *err) {
    return launch->plan.terminal_fds || fork_program(launch, err);
}
static bool fork_late(struct launch *launch, struct error *err) {
    return launch->program || fork_program(launch, err);
}

/* The link closes when the program is executed, or when its process dies. */
static bool start_program(const struct launch *launch, struct message *failure) {
    char byte = 0;
    if ((send(launch->link, &byte, 1, MSG_NOSIGNAL) < 0 && errno != EPIPE) ||
        (read(launch->link, &byte, 1) < 0 && errno != ECONNRESET))
        return error_set(&failure->error, errno, "start the program");
    if (launch->outcome) *failure = *launch->outcome;
    return failure->kind == MESSAGE_STARTED;
}

static bool read_arguments(char **words, struct launch *launch) {
    uint64_t channel = 0;
    if (!number_parse(*words, INT_MAX, &channel)) return false;
    launch->channel = (int)channel;
    while (*++words) {
        if (text_equal(*words, SHARE_NETWORK_ARGUMENT))
            launch->shares_network = true;
        else if (text_equal(*words, IN_GROUP_ARGUMENT))
            launch->in_group = true;
        else if (text_equal(*words, WRAPPED_ARGUMENT))
            launch->wrapped = true;
        else if (text_equal(*words, NO_NAMESPACES_ARGUMENT))
            launch->no_namespaces = launch->shares_network = true;
        else
            return false;
    }
    return true;
}

int main(int argc, char **argv) {
    static struct launch launch = {.terminal = -1, .tmpfs = -1, .release = -1};
    if (argc < 2 || !read_arguments(argv + 1, &launch)) {
        fputs("aasm-launch is started by \"aasm run\", and has no use by itself\n", stderr);
        return STATUS_USAGE;
    }
    struct message failure = {.kind = MESSAGE_REFUSED};
    if (!launch.no_namespaces && !run_steps(first_steps, &launch, &failure.error)) refuse(&launch, &failure);
    if (launch.init) {
        if (!run_steps(launcher_steps, &launch, &failure.error)) refuse(&launch, &failure);
        _exit(0);
    }
    if (!run_steps(launch.no_namespaces ? subreaper_steps : init_steps, &launch, &failure.error) ||
        !start_program(&launch, &failure))
        refuse(&launch, &failure);
    serve_as_init(&launch);
}
