/* Everything that the launcher does, in order. Three processes each run one table, and the first failure in
 * any of them refuses the launch.
 *
 *   launcher   creates init in new namespaces, maps its ids, makes its network namespace, and exits
 *   init       PID 1: builds the root, gives up every privilege, starts the program, mediates and reaps
 *   program    gives up every privilege, takes on seccomp and Landlock, and executes the program
 *
 * For aasm exec, init forks a session leader, which forks the program. They run the last two tables.
 *
 * With --subreaper there are no namespaces, and the launcher is init itself. All start with every signal
 * blocked. */
#include "backends/linux/launch/launch.h"

/* The second step returns in both the launcher and init. */
const struct step first_steps[] = {
    {"receive the cgroup", receive_group},
    {"create namespaces", create_namespaces},
    {0},
};

const struct step launcher_steps[] = {
    {"hand over init", send_init},
    {"move init to another CPU", move_init},
    {"map user and group ids", map_identity},
    {"release init", release_init},
    {"create the network namespace", create_network},
    {0},
};

const struct step init_steps[] = {
    /* For the program, and for each exec. It takes nothing from the capabilities that init holds now. */
    {"empty the bounding set", empty_bounding_set},
    {"wait for the id map", await_identity_map},
    {"mount private storage", mount_tmpfs},
    {"open a session", open_session},
    /* Nothing above depends on the plan, so the supervisor works that out meanwhile. */
    {"read the plan", read_plan},
    {"close stray descriptors", close_strays},
    {"raise the descriptor limit", raise_descriptor_limit},
    {"create the Landlock ruleset", create_ruleset},
    /* The kernel is slow to compile a filter, so the program's process loads it while the root is built. */
    {"fork the program's process", fork_unless_terminal},
    {"limit private storage", limit_tmpfs},
    {"mount the mediator's procfs", mount_own_proc},
    {"build the root", build_root},
    {"enter the root", enter_root},
    {"hand over the mount namespace", send_mounts},
    {"open a terminal", open_terminal},
    /* With a terminal it is forked only now, since a controlling terminal is passed on by fork alone. So is a
       guest's runtime, which copies the finished root. */
    {"fork the program's process", fork_program},
    {"fill the Landlock ruleset", fill_ruleset},
    {"join the network namespace", join_network},
    {"wait for the network", await_network},
    {"drop the account", drop_account},
    {"drop capabilities", drop_capabilities},
    {"forbid new privileges", forbid_new_privileges},
    {"shield init", shield_init},
    /* After the account and the capabilities, since changing either clears the parent-death signal. */
    {"tie init to the supervisor", tie_to_supervisor},
    {"watch for children", watch_children},
    {"take the listener", take_listener},
    {"wait for the supervisor's check", await_check},
    {0},
};

/* No parent-death signal here: when the supervisor's channel closes, init has to kill the other processes. */
const struct step subreaper_steps[] = {
    {"become init", become_init},
    {"hand over init", send_init},
    {"receive the cgroup", receive_group},
    {"join the cgroup", join_group},
    {"open a session", open_session},
    {"adopt orphans", adopt_orphans},
    {"read the plan", read_plan},
    {"close stray descriptors", close_strays},
    {"raise the descriptor limit", raise_descriptor_limit},
    {"open the mediator's procfs", open_host_proc},
    {"create the Landlock ruleset", create_ruleset},
    {"open a terminal", open_terminal},
    {"fill the Landlock ruleset", fill_ruleset},
    {"forbid new privileges", forbid_new_privileges},
    {"confine init", confine_init},
    {"fork the program's process", fork_program},
    {"allow the program's /proc/self", allow_own_proc},
    {"drop the account", drop_account},
    {"drop capabilities", drop_init_capabilities},
    {"shield init", shield_init},
    {"watch for children", watch_children},
    {"take the listener", take_listener},
    {"wait for the supervisor's check", await_check},
    {0},
};

/* For a transaction, before any sandbox: the supervisor joins these, and mounts the stage there. */
const struct step stage_steps[] = {
    {"create namespaces", create_stage_namespaces},
    {"hand over the mount namespace", send_stage_mounts},
    {0},
};

/* clang-format off */
#define LAST_PROGRAM_STEPS \
    {"forbid new privileges", forbid_new_privileges}, \
    {"load the built-in filter", load_built_in_filter}, \
    {"ask for the supervisor's check", ask_for_check}, \
    /* Until every step of init's has held. Init's pivot_root moves this process into the new root too. */ \
    {"wait for init", await_init}, \
    {"join a process group", join_process_group}, \
    {"enter the working directory", enter_workdir}, \
    {"apply Landlock", apply_ruleset}, \
    {"seal descriptors", seal_descriptors}, \
    {"restore limits and signals", restore_process}, \
    /* In the program and not in init, which has to keep working at any ceiling. */ \
    {"set resource limits", set_limits}, \
    /* Last, because it may deny any call but execve. */ \
    {"load the policy's filter", load_policy_filter}, \
    {0}
/* clang-format on */

const struct step program_steps[] = {
    {"join the network namespace", join_network}, {"make the runtime's mounts", mount_for_runtime},
    {"drop the account", drop_account},           {"give the runtime an id that is not 0", renumber_root},
    {"drop capabilities", drop_capabilities},     LAST_PROGRAM_STEPS,
};

const struct step subreaper_program_steps[] = {
    {"drop the account", drop_account},
    {"drop capabilities", drop_held_capabilities},
    LAST_PROGRAM_STEPS,
};

/* It has init's namespaces, cgroup, account and Landlock ruleset, and no capabilities. */
const struct step exec_leader_steps[] = {
    {"leave init", leave_init},
    {"open a session", open_session},
    {"read the plan", read_plan},
    {"receive descriptors", receive_standard_descriptors},
    {"open a terminal", open_or_adopt_terminal},
    {"watch for children", watch_children},
    /* Init has no such limit, and the fork has to count against it. */
    {"limit processes", limit_processes},
    {"fork the program's process", fork_program},
    {"pass the listener to init", pass_listener_to_init},
    {"wait for the supervisor's check", await_check},
    {"release the program", release_program},
    {0},
};

const struct step exec_program_steps[] = {
    {"tie the program to its session leader", tie_to_leader},
    {"restore defaults", restore_defaults},
    {"follow a redirected path", follow_redirect},
    {"become dumpable", become_dumpable},
    LAST_PROGRAM_STEPS,
};
