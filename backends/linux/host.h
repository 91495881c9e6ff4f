/* What the probe of a backend that uses aasm-launch finds out about the host, beyond its capabilities. */
#pragma once

#include "backends/capabilities.h"

enum missing_feature {
    MISSING_TRANSPARENT = 1 << 0, /* veth, or nft_tproxy */
    MISSING_PROXY = 1 << 1,
    MISSING_LISTENER = 1 << 2, /* the seccomp listener, or access to the program's memory */
};

struct linux_host {
    unsigned landlock_abi;
    unsigned missing_features; /* only a thorough probe finds any */
    /* With MISSING_LISTENER, the cause and the cure: for sockets, and for files. */
    const char *listener_problem, *mediator_problem;
    bool notifies_execve; /* an outer filter does, with no listener, so the call fails unless ours notifies it
                             too */
    const char *rundir_parent; /* for a backend with no mount namespace */
};

static inline struct linux_host *linux_host_of(const struct capabilities *capabilities) {
    return capabilities->private;
}
