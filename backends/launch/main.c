/* aasm-launch CHANNEL_FD [--share-network] [--in-group]
 *
 * Three processes each run one table of steps. The first failure in any of them refuses the launch.
 *
 *   launcher   creates init in new namespaces, maps its ids, hands it to the supervisor, and exits
 *   init       PID 1: builds the root, gives up every privilege, starts the program, and then only reaps
 *   program    takes on Landlock and seccomp, and executes the program
 */
#include "backends/launch/launch.h"
#include "base/number.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

enum { CHILD_STACK_BYTES = 256 << 10 };

struct step {
    const char *name;
    step_function *run;
};

static const struct step first_steps[] = {
    {"receive the cgroup", receive_group},
    {"create namespaces", create_namespaces},
    {0},
};

static const struct step launcher_steps[] = {
    {"hand over init", hand_over_init},
    {"map user and group ids", map_identity},
    {"release init", release_init},
    {0},
};

static const struct step init_steps[] = {
    {"raise the loopback interface", raise_loopback},
    {"wait for the id map", await_identity_map},
    {"mount private storage", mount_store},
    /* Nothing above depends on the plan, so the supervisor works that out meanwhile. */
    {"read the plan", read_plan},
    {"close stray descriptors", close_strays},
    {"limit private storage", limit_store},
    {"build the root", build_root},
    {"enter the root", enter_root},
    {"open a session", open_session},
    {"build the Landlock ruleset", build_ruleset},
    /* Before init gives up anything, which would keep aasm-netns from joining its namespaces. */
    {"wait for the network", await_network},
    {"drop the account", drop_account},
    {"drop capabilities", drop_capabilities},
    {"forbid new privileges", forbid_new_privileges},
    /* After the account and the capabilities, since changing either would undo it. */
    {"tie init to the supervisor", tie_to_supervisor},
    {"watch for children", watch_children},
    {0},
};

static const struct step program_steps[] = {
    {"join a process group", join_process_group},
    {"enter the working directory", enter_workdir},
    {"apply Landlock", apply_ruleset},
    {"seal descriptors", seal_descriptors},
    {"load the built-in filter", load_built_in_filter},
    {"wait for the supervisor's check", await_check},
    /* After the check, which could not read the namespaces of a process that is not dumpable. */
    {"shield init", shield_init},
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
    _exit(STATUS_REFUSED);
}

struct attempt {
    struct launch *launch;
    struct message *outcome;
};

/* Reports through init's memory, since the policy's filter may leave it no call to do it with. */
static int become_program(void *argument) {
    const struct attempt *attempt = argument;
    const strings *argv = &attempt->launch->plan.argv;
    if (!run_steps(program_steps, attempt->launch, &attempt->outcome->error)) return STATUS_REFUSED;
    attempt->outcome->kind = MESSAGE_STARTED;
    if (!argv->count) return 0;
    execvp(argv->items[0], (char *const *)argv->items);
    attempt->outcome->error.errnum = errno;
    attempt->outcome->kind = MESSAGE_EXEC_FAILED;
    return STATUS_REFUSED;
}

/* The child borrows init's memory, and init waits, until the program has been executed or the child has died.
 */
static bool start_program(struct launch *launch, struct message *outcome) {
    /* execvp copies the arguments onto the stack in order to run a script that has no #! line. */
    size_t size = CHILD_STACK_BYTES + launch->plan.argv.count * 2 * sizeof(char *);
    char *stack = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return error_set(&outcome->error, errno, "start the program: map a stack");
    *outcome = (struct message){.kind = MESSAGE_REFUSED, .error.text = "start the program: it was killed"};
    environ = (char **)launch->plan.environment.items;
    launch->program = clone(become_program, stack + size, CLONE_VM | CLONE_VFORK | SIGCHLD,
                            &(struct attempt){launch, outcome});
    if (launch->program < 0) return error_set(&outcome->error, errno, "start the program: clone");
    return outcome->kind == MESSAGE_STARTED;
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
        else
            return false;
    }
    return true;
}

int main(int argc, char **argv) {
    static struct launch launch = {.terminal = -1};
    if (argc < 2 || !read_arguments(argv + 1, &launch)) {
        fputs("aasm-launch is started by \"aasm run\", and has no use by itself\n", stderr);
        return STATUS_USAGE;
    }
    struct message failure = {.kind = MESSAGE_REFUSED};
    if (!run_steps(first_steps, &launch, &failure.error)) refuse(&launch, &failure);
    if (launch.init) {
        if (!run_steps(launcher_steps, &launch, &failure.error)) refuse(&launch, &failure);
        _exit(0);
    }
    if (!run_steps(init_steps, &launch, &failure.error) || !start_program(&launch, &failure))
        refuse(&launch, &failure);
    serve_as_init(&launch);
}
