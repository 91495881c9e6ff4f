/* The supervisor's side of aasm-launch: starts it with a plan, and talks to the init that it leaves. */
#pragma once

#include "backends/backend.h"
#include "backends/common/ceilings.h"
#include "backends/common/trust.h"
#include "backends/linux/mediator/listener.h"
#include "netns/proxy_client.h"

/* Creates what the plan refers to, before the program is released. `run` may be NULL. */
struct furnishing {
    bool (*run)(void *argument, struct error *err);
    void *argument;
};

/* What the supervisor keeps outside the tree for it. Zeroed is nothing. */
struct launch_options {
    const struct network_spec *network; /* for a plan that is `networked` */
    struct trust *trust;                /* if that has bindings */
    bool transparent, share_network;
    bool no_namespaces; /* the tree has no namespaces */
    strings wrapper;    /* the command line of an outside sandbox, in which the launcher is to run in place */
    const int *proxy_listener; /* for a tree in place: a socket on which the proxy is to listen, instead of
                                  having a hatch */
    struct ceilings ceilings;
    struct furnishing before_plan, after_plan; /* is sent */
    struct chore meanwhile;
};

struct launched {
    bool no_namespaces, wrapped;
    struct process launcher; /* or its wrapper; until it is reaped */
    int channel, init;       /* `init` is a pidfd */
    int held, trace_buffer, network;
    uint64_t own_filters; /* how many seccomp filters we have ourselves */
    struct trace trace;
    struct listener listener;
    struct proxy_client proxy;
    struct group group;
    struct watchdog watchdog;
    struct error failure; /* why there is no channel */
    struct exit_info after;
};

const char *launcher_path(void);
/* Whether a launcher that was begun with no surroundings will do for these. */
bool launcher_suits(const struct launch_options *options);
/* Starts a launcher, which gets as far as it can and then waits for a plan. A failure shows in
 * launched_start. */
void launched_begin(struct launched *tree, const struct launch_options *options);
struct start launched_start(struct launched *tree, const struct launch_plan *plan,
                            const struct launch_options *options);
struct tree_event launched_wait(struct launched *tree, struct pollfd *others, size_t count);
void launched_order(const struct launched *tree, enum tree_order order, int signal);
/* Kills, reaps and removes whatever is left. */
void launched_end(struct launched *tree);
