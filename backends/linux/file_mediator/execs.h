/* What init knows of the programs that aasm exec has started. Each has a listener and a Landlock domain of
 * its own, and descends from a session leader that is init's child. */
#pragma once

#include "backends/linux/file_mediator/call.h"
#include "backends/linux/file_mediator/mediator.h"

/* It lasts until its leader has ended, and no process is left under its filter. */
struct mediated_exec {
    int number;  /* by which the supervisor knows it */
    int channel; /* to the supervisor, which keeps its own copy of the listener until this closes */
    pid_t leader;
    bool has_leader;
    int link;     /* the program's process holds the other end until it is executed; then -1 */
    int listener; /* or -1 */
    struct inherited_file files[3];
};

typedef VEC(struct mediated_exec) exec_list;
extern exec_list execs;

/* NULL if `pid` is not the leader of one. */
struct mediated_exec *execs_find_leader(pid_t pid);
/* Whether the process is yet to be executed, and so has a copy of init's memory. */
bool execs_is_starting(pid_t pid);
/* Carries out a call that opens one of the exec's three descriptors again. Any other gives CONTINUE. */
int execs_reopen(struct call *call);
/* Sends a signal that Landlock would refuse only because sender and recipient were started apart. Any other
 * gives CONTINUE. */
int execs_pass_signal(struct call *call);
