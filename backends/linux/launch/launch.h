/* The state that the launcher's steps share. steps.c has their order. */
#pragma once

#include "backends/linux/launch/plan.h"
#include "backends/linux/launch/protocol.h"
#include "base/fd.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

struct launch {
    struct launch_plan plan;
    const struct step *program_steps;
    int channel; /* to the supervisor */
    bool shares_network, in_group;
    int group; /* the cgroup in which init starts */

    int release;  /* from the launcher to init: that its ids are mapped, and then its network namespace */
    int terminal; /* init's own descriptor of the pseudoterminal, or -1 */
    int tmpfs;    /* the file system that holds every private directory */
    int root;     /* of the new root, until it is entered */
    int ruleset;
    int own_ruleset;         /* init's, as the file mediator, where no mounts confine it; or -1 */
    int link;                /* a socket between init and the program's process */
    struct message *outcome; /* of the program's steps, in memory that those two share */
    int children;            /* a signalfd for SIGCHLD */
    pid_t init, program;
    int init_pidfd;
    bool is_subreaper;        /* init is one, instead of PID 1 of a namespace */
    int status;               /* the program's, once it has ended */
    bool ending;              /* every process has been told to end */
    struct rlimit open_files; /* the caller's, which the program gets back */

    /* For an exec. The first two are the caller's, which the file mediator changes. */
    struct rlimit file_size;
    mode_t umask;
    const char *program_path; /* in place of the first argument; or NULL */
    int inits_link;           /* a socket to init, which closes when the program is executed */
};

#define LAUNCH_NONE                                                                                          \
    { .terminal = -1, .tmpfs = -1, .release = -1, .own_ruleset = -1 }

typedef MUST_USE bool step_function(struct launch *launch, struct error *err);

/* A table of these ends with a zeroed one. */
struct step {
    const char *name;
    step_function *run;
};

/* steps.c */
extern const struct step first_steps[], launcher_steps[], init_steps[], program_steps[], subreaper_steps[],
    subreaper_program_steps[], exec_leader_steps[], exec_program_steps[], stage_steps[];
/* run_steps.c. Returns only if every step held; otherwise it tells the supervisor, and exits. */
void run_or_refuse(const struct step *steps, struct launch *launch);
_Noreturn void refuse(const struct launch *launch, const struct message *message);
/* After init's steps: lets the program's process go on, and serves as init until the program has ended. */
_Noreturn void start_and_serve(struct launch *launch);
step_function fork_program, fork_unless_terminal;

/* start.c */
step_function receive_group, read_plan, close_strays, raise_descriptor_limit, create_namespaces, send_init,
    move_init, release_init, await_identity_map;
/* subreaper.c */
step_function become_init, join_group, adopt_orphans;
/* network.c */
step_function create_network, join_network, await_network;
/* identity.c */
step_function map_identity, drop_account, renumber_root, empty_bounding_set, drop_capabilities,
    drop_held_capabilities, drop_init_capabilities, forbid_new_privileges, shield_init, tie_to_supervisor,
    create_stage_namespaces, send_stage_mounts;
/* root.c */
step_function mount_tmpfs, mount_own_proc, limit_tmpfs, build_root, enter_root;
/* runtime_mounts.c */
step_function mount_for_runtime;
/* mediation.c */
step_function open_host_proc, send_mounts, take_listener;
/* session.c */
step_function open_session, open_terminal, open_or_adopt_terminal, join_process_group;
/* ruleset.c */
step_function create_ruleset, fill_ruleset, allow_own_proc, confine_init, apply_ruleset;
/* program.c */
step_function enter_workdir, seal_descriptors, load_built_in_filter, ask_for_check, await_check, await_init,
    restore_process, set_limits, limit_processes, load_policy_filter;
/* init.c */
step_function watch_children;
void kill_all(const struct launch *launch);
/* Carries out a MESSAGE_SIGNAL_PROGRAM, MESSAGE_SIGNAL_GROUP or MESSAGE_RESUME_*. */
void signal_program(const struct launch *launch, uint32_t kind, int signal);
_Noreturn void serve_as_init(struct launch *launch);
/* execs.c, in init. The first takes `channel`. */
void execs_start(const struct launch *launch, int number, int channel);
void execs_note_wait(pid_t child, int status);
/* Fills in two sources for each exec, and returns their count. execs_serve takes them after the poll. */
size_t execs_watch(struct pollfd *sources);
void execs_serve(const struct pollfd *sources);
void execs_forget_ended(void);
/* exec_leader.c */
_Noreturn void lead_exec(const struct launch *inits, int channel, int inits_link);
/* Runs the steps, and then serves until the program has left no process. */
_Noreturn void lead_session(const struct step *steps, struct launch *launch);
step_function leave_init, receive_standard_descriptors, pass_listener_to_init, release_program, tie_to_leader,
    restore_defaults, follow_redirect, become_dumpable;

MUST_USE static inline bool send_message(const struct launch *launch, enum message_kind kind, int value,
                                         int fd) {
    struct message message = {.kind = kind, .value = value};
    return fd_send(launch->channel, &message, sizeof message, fd);
}
