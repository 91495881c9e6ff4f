/* Carries out, or checks, the calls by which a tree with no namespaces could reach the rest of the host. */
#pragma once

#include "backends/linux/mediator/sockets.h"
#include "policy/spec.h"

struct mediator {
    pid_t init;
    struct account account;
    struct sockets sockets;
};

/* For `struct listener`. */
bool mediate(void *mediator, int listener, const struct seccomp_notif *request);
