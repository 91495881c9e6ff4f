/* Holds the ceilings on time, and ends a run with its leases. It is a process of its own, outside the
 * sandbox's cgroup, because Ctrl-Z or SIGSTOP can stop the supervisor while the sandbox runs on. */
#pragma once

#include "backends/backend.h"
#include "cgroup/group.h"

/* 0 is none. */
struct time_limits {
    uint64_t wall_seconds, cpu_seconds;
    const struct leases *leases;
};

/* LIMIT_HIT_UNWATCHED: the watchdog died, or could no longer read the cgroup. */
enum limit_hit { LIMIT_HIT_NONE, LIMIT_HIT_WALL_CLOCK, LIMIT_HIT_CPU, LIMIT_HIT_LAPSE, LIMIT_HIT_UNWATCHED };

/* Between SIGTERM and the kill. */
enum { GRACE_SECONDS = 2 };

struct watchdog {
    uint64_t wall_budget, cpu_budget; /* in microseconds; 0 is none */
    struct process process;
    int report;                  /* a pipe, to which it writes the limit_hit before it acts */
    const struct leases *leases; /* or NULL */
    const struct lease *ending;  /* the one that ends the run, or NULL */
    int lapse; /* a timer that we share with it: once for SIGTERM, and again at that lapse */
};

struct watchdog watchdog_prepare(const struct time_limits *limits);
/* The wall clock runs from now, so it leaves out the time that the sandbox took to build or boot. */
MUST_USE bool watchdog_start(struct watchdog *watchdog, struct sandbox *sandbox, const struct group *group,
                             struct error *err);
/* After a change to what the lapses do. */
void watchdog_follow_leases(struct watchdog *watchdog);
/* Ends it, and returns what it had reported, or `otherwise` if it never did. */
enum limit_hit watchdog_end(struct watchdog *watchdog, enum limit_hit otherwise);

/* Through the cgroup, if there is one, and through the backend. */
void sandbox_kill(struct sandbox *sandbox, const struct group *group);
