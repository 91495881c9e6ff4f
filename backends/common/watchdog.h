/* Keeps the ceilings on time. It is a process of its own, outside the tree's group, because the supervisor
 * can be stopped by Ctrl-Z or held up by a stalled terminal while the tree runs on. */
#pragma once

#include "cgroup/group.h"

/* 0 is none. */
struct time_limits {
    uint64_t wall_seconds, cpu_seconds;
};

enum limit_hit { LIMIT_HIT_NONE, LIMIT_HIT_WALL_CLOCK, LIMIT_HIT_CPU, LIMIT_HIT_UNWATCHED };

/* Between SIGTERM and the kill. */
enum { GRACE_SECONDS = 2 };

struct watchdog {
    struct process process;
    int verdict; /* a pipe, which is written before the watchdog acts, and ends when it does */
};

#define WATCHDOG_NONE ((struct watchdog){.verdict = -1})

struct watched_tree {
    int channel, init; /* `init` is a pidfd */
    const struct group *group;
    bool no_namespaces; /* with no namespace, it is init that has to kill the rest */
};

/* Returns whether there is an init to wait for. */
bool watched_kill(struct watched_tree tree);

MUST_USE bool watchdog_start(struct watchdog *watchdog, const struct time_limits *limits,
                             struct watched_tree tree, struct error *err);
/* Ends it, and returns what it had found, or `otherwise` if it never said. */
enum limit_hit watchdog_end(struct watchdog *watchdog, enum limit_hit otherwise);
