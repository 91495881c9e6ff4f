/* aasm-ns: namespaces, Landlock and seccomp. */
#pragma once

#include "backends/launch_client.h"
#include "backends/watch.h"

struct execution {
    const struct plan *negotiated;
    struct launch_plan plan;
    struct surroundings around;
    struct launched tree;
    watches watched;
    const char *untraced; /* why there is no shim, or NULL */
    bool live, installed;
};

extern const struct backend ns_backend;
