/* Answers the seccomp notifications that the file mediator forwards. The rule that sent a call here says
 * whether it is refused and recorded, checked, or carried out. */
#pragma once

#include "backends/event.h"
#include "backends/linux/seccomp/notif.h"
#include "backends/linux/seccomp/rule.h"

struct mediator {
    unsigned rule_groups;    /* of the filter */
    struct account account;  /* the program's */
    pid_t init;              /* for the groups that check a process's id */
    struct sockets *sockets; /* for the groups that mediate sockets */

    int listener;
    const struct event_sink *sink;
};

void mediator_handle(const struct mediator *mediator, const struct seccomp_notif *request);
