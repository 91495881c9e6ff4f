/* The supervisor's side of aasm-launch: starts it with a plan, and talks to the init that it leaves. */
#pragma once

#include "backends/backend.h"
#include "backends/launch/plan.h"
#include "backends/seccomp/listener.h"
#include "netns/client.h"

struct launched {
    pid_t launcher;    /* until it is reaped */
    int channel, init; /* `init` is a pidfd */
    struct listener listener;
    struct gateway gateway;
    struct error failure; /* why there is no channel */
};

/* What a plan that is `networked` waits for. */
struct launch_network {
    const struct network_spec *spec;
    bool transparent;
};

const char *launcher_path(void);
/* Starts a launcher, which makes namespaces and then waits for a plan. A failure shows in launched_start. */
void launched_begin(struct launched *tree, bool share_network);
struct start launched_start(struct launched *tree, const struct launch_plan *plan,
                            const struct launch_network *network);
struct tree_event launched_wait(struct launched *tree, struct pollfd *others, size_t count);
void launched_order(const struct launched *tree, enum tree_order order, int signal);
/* Kills and reaps whatever is left. */
void launched_end(struct launched *tree);
