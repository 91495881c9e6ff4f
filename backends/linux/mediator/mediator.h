/* Answers the seccomp notifications that the file mediator forwards. The rule that sent a call here says
 * whether it is refused and recorded, checked, or carried out. */
#pragma once

#include "backends/event.h"
#include "backends/linux/launch/protocol.h"
#include "backends/linux/seccomp/notif.h"
#include "backends/linux/seccomp/rule.h"

struct mediator {
    unsigned rule_groups;    /* of the filter */
    struct account account;  /* the program's */
    pid_t init;              /* for the groups that check a process's id */
    struct sockets *sockets; /* for the groups that mediate sockets */

    int listener;
    int *exec_listeners; /* MAX_EXECS of them; NULL until the first aasm exec */
    const struct event_sink *sink;
};

/* `exec` counts from 1, and is 0 for a call of the run's own program. */
void mediator_handle(const struct mediator *mediator, uint32_t exec, const struct seccomp_notif *request);
