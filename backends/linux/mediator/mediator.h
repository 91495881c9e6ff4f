/* Serves the built-in filter's seccomp listener. The rule that sent a call here says whether it is refused
 * and recorded, checked, or carried out. */
#pragma once

#include "backends/event.h"
#include "backends/linux/mediator/notif.h"
#include "backends/linux/seccomp/rule.h"
#include "base/loop.h"

struct mediator {
    unsigned rule_groups;    /* of the filter */
    struct account account;  /* the program's */
    pid_t init;              /* for the groups that check a process's id */
    struct sockets *sockets; /* for the groups that mediate sockets */

    int listener;
    const struct event_sink *sink;
    struct loop_source source;
};

/* `listener` stays the caller's. It is -1 if an outer sandbox holds the only one. */
void mediator_start(struct mediator *mediator, int listener, struct loop *loop,
                    const struct event_sink *sink);
void mediator_stop(struct mediator *mediator);
