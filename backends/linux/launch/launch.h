/* The state that the launcher's steps share. main.c has their order. */
#pragma once

#include "backends/linux/launch/plan.h"
#include "backends/linux/launch/protocol.h"
#include "base/fd.h"

#include <signal.h>
#include <sys/resource.h>

struct launch {
    struct launch_plan plan;
    int channel; /* to the supervisor */
    bool shares_network, in_group, no_namespaces, wrapped;
    int group; /* the cgroup in which init is born */

    int release;  /* from the launcher to init: that its ids are mapped, and then its network */
    int terminal; /* init's own descriptor of the tree's terminal, or -1 */
    int tmpfs;    /* the tmpfs behind every private directory */
    int root;     /* of the new root, until it is entered */
    int ruleset;
    int link;                /* between init and the program's process */
    struct message *outcome; /* of the program's steps, in memory that those two share */
    int children;            /* a signalfd for SIGCHLD */
    pid_t init, program;
    int init_pidfd;
    int status;               /* the program's, once it has ended */
    bool ending;              /* the whole tree has been told to end */
    struct rlimit open_files; /* the caller's, which the program gets back */
};

typedef MUST_USE bool step_function(struct launch *launch, struct error *err);

/* start.c */
step_function block_signals, receive_group, read_plan, close_strays, raise_descriptor_limit,
    create_namespaces, hand_over_init, release_init, await_identity_map;
/* no_namespaces.c */
step_function become_init, join_group, receive_descriptors, adopt_orphans;
/* network.c */
step_function create_network, join_network, await_network;
/* identity.c */
step_function map_identity, drop_account, drop_capabilities, drop_init_capabilities, forbid_new_privileges,
    shield_init, tie_to_supervisor;
/* root.c */
step_function mount_tmpfs, limit_tmpfs, build_root, enter_root;
/* session.c */
step_function open_session, open_terminal, join_process_group;
/* ruleset.c */
step_function create_ruleset, fill_ruleset, apply_ruleset;
/* program.c */
step_function enter_workdir, seal_descriptors, load_built_in_filter, ask_for_check, await_check, await_init,
    restore_process, set_limits, load_policy_filter;
/* init.c */
step_function watch_children;
void kill_all(const struct launch *launch);
_Noreturn void serve_as_init(struct launch *launch);

MUST_USE static inline bool send_message(const struct launch *launch, enum message_kind kind, int value,
                                         int fd) {
    struct message message = {.kind = kind, .value = value};
    return fd_send(launch->channel, &message, sizeof message, fd);
}
