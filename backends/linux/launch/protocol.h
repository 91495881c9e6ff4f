/* What the supervisor and aasm-launch say to each other, one datagram at a time. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/resource.h>

#define SHARE_NETWORK_ARGUMENT "--share-network"
#define IN_GROUP_ARGUMENT "--in-group"
#define NO_NAMESPACES_ARGUMENT "--in-place"
#define WRAPPED_ARGUMENT "--wrapped"

enum message_kind {
    /* To the supervisor. The first six carry a descriptor. */
    MESSAGE_INIT,         /* a pidfd of the tree's init, which is the supervisor's child */
    MESSAGE_NETWORK,      /* its network namespace */
    MESSAGE_TERMINAL,     /* the master side of the tree's terminal */
    MESSAGE_LISTENER,     /* of the built-in filter */
    MESSAGE_TRACE_BUFFER, /* the shim's */
    MESSAGE_HELD,         /* a pidfd of the program's process, which waits to be checked */
    MESSAGE_STARTED,
    MESSAGE_REFUSED,     /* a step failed */
    MESSAGE_EXEC_FAILED, /* every step held, but the program could not be executed */
    MESSAGE_STOPPED,     /* `value` is a wait status */
    MESSAGE_EXITED,

    /* To init. The first carries a sealed memfd, and in the orders `value` is a signal. */
    MESSAGE_PLAN,
    MESSAGE_SIGNAL_PROGRAM,
    MESSAGE_SIGNAL_GROUP,
    MESSAGE_RESUME_FOREGROUND,
    MESSAGE_RESUME_BACKGROUND,
    MESSAGE_NETWORK_UP,
    MESSAGE_RELEASE,
    MESSAGE_SIGNAL_ALL, /* the signal goes to every process, and those that are stopped go on */

    /* To the launcher, with the descriptor of a cgroup. */
    MESSAGE_GROUP,
    /* After the plan, if a wrapper has closed them: standard input and output, and then each that is kept. */
    MESSAGE_DESCRIPTOR,
};

struct message {
    uint32_t kind;
    int32_t value;
    struct error error;
    /* With MESSAGE_EXITED, if init is all that is left of the tree. */
    bool alone;
    struct rusage reaped;
};
