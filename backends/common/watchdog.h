/* Holds the ceilings on time. It is a process of its own, outside the sandbox's cgroup, because Ctrl-Z or
 * SIGSTOP can stop the supervisor while the sandbox runs on. */
#pragma once

#include "backends/backend.h"
#include "cgroup/group.h"

/* 0 is none. */
struct time_limits {
    uint64_t wall_seconds, cpu_seconds;
};

/* LIMIT_HIT_UNWATCHED: the watchdog died, or could no longer read the cgroup. */
enum limit_hit { LIMIT_HIT_NONE, LIMIT_HIT_WALL_CLOCK, LIMIT_HIT_CPU, LIMIT_HIT_UNWATCHED };

/* Between SIGTERM and the kill. */
enum { GRACE_SECONDS = 2 };

struct watchdog {
    uint64_t deadline, cpu_budget; /* in microseconds; 0 is none */
    struct process process;
    int report; /* a pipe, to which it writes the limit_hit before it acts */
};

/* The wall clock runs from now. */
struct watchdog watchdog_prepare(const struct time_limits *limits);
MUST_USE bool watchdog_start(struct watchdog *watchdog, struct sandbox *sandbox, const struct group *group,
                             struct error *err);
/* Ends it, and returns what it had reported, or `otherwise` if it never did. */
enum limit_hit watchdog_end(struct watchdog *watchdog, enum limit_hit otherwise);

/* Through the cgroup, if there is one, and through the backend. */
void sandbox_kill(struct sandbox *sandbox, const struct group *group);
