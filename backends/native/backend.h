/* aasm-native: Landlock, seccomp and rlimits, with no namespaces. */
#pragma once

#include "backends/backend.h"

extern const struct backend native_backend;

/* After `prepare`: the run uses a proxy that another process has started. Either descriptor may be -1. */
void native_borrow_proxy(struct execution *execution, int channel, int fd_channel);
