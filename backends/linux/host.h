/* What the probe of a backend that uses aasm-launch finds out about the host, beyond its capabilities. */
#pragma once

#include "backends/capabilities.h"

enum missing_feature {
    MISSING_TRANSPARENT = 1 << 0, /* veth, or nft_tproxy */
    MISSING_PROXY = 1 << 1,
    MISSING_LISTENER = 1 << 2, /* the seccomp listener, or access to the program's memory */
};

/* What only a container gives. */
struct container_rights {
    bool is_container;
    uint64_t capabilities;   /* that the program keeps, as bits */
    bool has_own_ipc;        /* its IPC namespace is not the host's */
    strings ipc_directories; /* those of /dev/shm and /dev/mqueue that are its own too */
};

struct linux_host {
    unsigned landlock_abi;
    unsigned missing_features; /* only a thorough probe finds any */
    /* With MISSING_LISTENER, the cause and the cure: for sockets, and for files. */
    const char *listener_problem, *mediator_problem;
    bool notifies_execve; /* an outer filter does, with no listener, so the call fails unless ours notifies it
                             too */
    const char *rundir_parent; /* for a backend with no mount namespace */
    struct container_rights container;
};

static inline struct linux_host *linux_host_of(const struct capabilities *capabilities) {
    return capabilities->private;
}
