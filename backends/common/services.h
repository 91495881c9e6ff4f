/* What a run keeps outside the sandbox, whatever the backend: the proxy, the cgroup and the watchdog. The
 * runner starts and stops them. A backend only connects its sandbox to them, during `create`. */
#pragma once

#include "backends/common/ceilings.h"
#include "backends/common/trust.h"
#include "backends/common/watchdog.h"
#include "netns/proxy_client.h"

typedef void network_change_handler(void *owner, const struct error *failure);

/* What a backend does when a run's network grows. */
struct network_hooks {
    /* Connects the running sandbox to a proxy that has just been started. */
    bool (*connect)(struct sandbox *sandbox, struct proxy_client *proxy, const struct network_spec *network,
                    struct error *err);
    /* Adds what these rules need to a sandbox that is connected. NULL if no rules need more. */
    bool (*extend)(struct sandbox *sandbox, const struct network_spec *network, struct error *err);
    /* Whether another process has a port that the program would serve with no relay. NULL if all are relayed.
     */
    bool (*is_port_taken)(struct sandbox *sandbox, uint16_t port);
};

struct services {
    enum egress_mode egress_mode;
    struct network_spec network; /* what the proxy is told at the launch */
    struct trust *trust;         /* NULL unless a secret is brokered */
    struct ceilings ceilings;
    /* Only the host ports, the published ports and `valid_until`, as they are now. */
    struct network_spec ports;
    struct arena ports_arena;

    struct change_recorder *changes; /* NULL unless what the program changes is recorded */
    struct proxy_client *proxy;      /* NULL if the run has none */
    struct proxy_client own_proxy;
    struct group group;
    struct watchdog watchdog;
    struct group_usage usage;
    enum limit_hit limit_hit;

    const struct event_sink *sink;
    struct sandbox *sandbox;
    const struct network_hooks *network_hooks; /* a backend may set them, during `create` */
    struct loop *loop;                         /* NULL once the sandbox has been stopped */
    struct loop_source proxy_source, watchdog_source, change_source, helper_source;
    network_change_handler *on_changed; /* while the proxy has yet to acknowledge new rules */
    void *change_owner;
};

/* Fills in the first five members. Changes nothing on the host. */
MUST_USE bool services_plan(const struct spec *spec, const struct capabilities *capabilities,
                            const struct plan *plan, struct services *out, struct error *err);
/* Before `create`. `shared` is a proxy that another process has started, or NULL. services_destroy has to
 * follow, whatever the result. */
MUST_USE bool services_start(struct services *services, struct proxy_client *shared,
                             const struct event_sink *sink, struct error *err);

/* For a backend: waits until `trust->files` are filled in, which takes the certificate of the proxy's
 * authority. */
MUST_USE bool services_await_trust(struct services *services, struct error *err);
/* For a backend, if `ceilings.root` is set: makes `group`. `parent` will start the sandbox's first process in
 * it. */
MUST_USE bool services_create_cgroup(struct services *services, pid_t parent, struct error *err);

/* For live_network.c. The first gives the part of `wanted` that the proxy is to hold. */
struct network_spec services_network_for_proxy(const struct network_spec *wanted, enum egress_mode mode,
                                               const struct plan *plan);
void services_adopt_proxy(struct services *services, struct proxy_client *proxy);
void services_watch_proxy(struct services *services);

/* Between `create` and `start`. */
MUST_USE bool services_watch(struct services *services, struct sandbox *sandbox, struct loop *loop,
                             struct error *err);
/* Kills and stops the sandbox, which may be NULL, and emits what the kernel says of the ceilings. */
void services_stop_sandbox(struct services *services, struct sandbox *sandbox, struct exit_status exit);
/* After that: lets the proxy deliver what the program sent, and emits its last events. */
void services_drain_proxy(struct services *services);
/* After that, for a program that never started: the name of a ceiling that was the cause, or NULL. */
const char *services_ceiling_reached(const struct services *services);
void services_destroy(struct services *services);
