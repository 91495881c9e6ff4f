/* What the supervisor and aasm-launch send each other, one datagram at a time. docs/internals/protocols.md
 * has the order. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/resource.h>

#define SHARE_NETWORK_ARGUMENT "--share-network"
#define IN_GROUP_ARGUMENT "--in-group"
#define SUBREAPER_ARGUMENT "--subreaper"
#define STAGE_ARGUMENT "--stage"

/* Of the execs that still have a process. */
enum { MAX_EXECS = 128 };

enum message_kind {
    /* To the supervisor, each with a descriptor. */
    MESSAGE_INIT,         /* a pidfd of the sandbox's init */
    MESSAGE_NETWORK,      /* its network namespace */
    MESSAGE_TERMINAL,     /* the master side of its pseudoterminal */
    MESSAGE_LISTENER,     /* of the built-in filter */
    MESSAGE_TRACE_BUFFER, /* the shim's */
    MESSAGE_PROGRAM,      /* a pidfd of the program's process, which waits to be checked */
    MESSAGE_MOUNTS,       /* the mount namespace, if held versions are to be mounted in it */
    MESSAGE_TMPFS,        /* the file system that holds every private directory */
    MESSAGE_GUARD,        /* the file mediator's channel */
    /* To the supervisor. */
    MESSAGE_STARTED,
    MESSAGE_REFUSED,     /* a step failed */
    MESSAGE_EXEC_FAILED, /* every step held, but the program could not be executed */
    MESSAGE_STOPPED,     /* `value` is a wait status */
    MESSAGE_EXITED,      /* the same */

    /* From the supervisor, during the launch. */
    MESSAGE_PLAN,       /* with a sealed memfd */
    MESSAGE_GROUP,      /* with the directory of a cgroup */
    MESSAGE_DESCRIPTOR, /* with one for the program, whose number is `value`. Under Sandlock, and for an exec
                         */
    MESSAGE_NETWORK_UP,
    MESSAGE_RELEASE,
    /* From the supervisor, while the program runs. `value` is a signal. */
    MESSAGE_SIGNAL_PROGRAM,
    MESSAGE_SIGNAL_GROUP,
    MESSAGE_SIGNAL_ALL,        /* stopped processes continue too, and init then waits for the last process */
    MESSAGE_SIGNAL_FOREGROUND, /* the terminal's foreground process group */
    MESSAGE_RESUME_FOREGROUND,
    MESSAGE_RESUME_BACKGROUND,
    MESSAGE_EXEC, /* with the channel on which one more program is launched. `value` is its number */
    /* For a guest. Its relay sends the first, the supervisor passes that to init, and init returns it. */
    MESSAGE_GUEST_UP,
    /* To the relay. `value` is a port, and it closes the descriptor once it has acted. */
    MESSAGE_LISTEN,
    MESSAGE_LISTEN_IN_GUEST,
};

struct message {
    uint32_t kind;
    int32_t value;
    struct error error;
    /* With MESSAGE_EXITED: init is the only process left, and `usage` is that of all the others. */
    bool alone;
    struct rusage usage;
};
