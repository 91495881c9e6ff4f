/* The supervisor's side of aasm-launch: starts it with a plan, and talks to the init that it leaves. */
#pragma once

#include "backends/backend.h"
#include "backends/launch/plan.h"
#include "backends/seccomp/listener.h"

struct launched {
    int channel, init; /* `init` is a pidfd */
    struct listener listener;
};

const char *launcher_path(void);
struct start launched_start(struct launched *tree, const struct launch_plan *plan);
struct tree_event launched_wait(struct launched *tree, struct pollfd *others, size_t count);
void launched_order(const struct launched *tree, enum tree_order order, int signal);
void launched_kill(const struct launched *tree);
