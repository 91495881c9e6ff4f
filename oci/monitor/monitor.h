/* A container's process on the host, as conmon is Podman's. It holds the policy, the proxy and the secrets,
 * sets up each supervisor that starts inside, and stores their receipts. It ends with the container. */
#pragma once

#include "base/loop.h"
#include "netns/proxy_client.h"
#include "oci/container_policy.h"
#include "oci/monitor/masked_paths.h"
#include "oci/monitor_protocol.h"

struct monitor {
    const struct settings *settings;
    struct host_env in_bundle; /* the bundle is the project of the entrypoint's run */
    const char *lock_path;
    pid_t container; /* its first process */
    bool own_network, has_ceilings;
    struct network_spec network;
    const struct signing_key *key; /* or NULL */
    struct view view;
    struct guest_setup setup;

    const char *socket_name;
    int container_pidfd, lock, listener;
    int report; /* a pipe to the hook, for whether the proxy has started; or -1 */

    struct proxy_client proxy;
    int listening; /* a memfd, in which the supervisors note the container's servers; or -1 */
    int publisher, publish_requests; /* the supervisors' end of a channel, and ours; or -1 */
    long filters; /* how many seccomp filters a supervisor has; negative until the first has connected */
    struct loop *loop;
    struct loop_source container_source, listener_source, netns_source, publish_source;
    size_t sessions;
    bool has_entrypoint, done;
};

/* plan.c. It fetches the secrets, and is of no use if `found` gained errors. */
struct monitor monitor_plan(const struct settings *settings, const char *id, const char *bundle,
                            struct json_object *config, const struct container_policy *policy,
                            struct diagnostics *found);

struct host_env monitor_in_bundle(const struct settings *settings, const char *bundle);

/* lifecycle.c, in the hooks. */
/* Returns once a supervisor can connect to it, and its proxy, if any, has started. */
MUST_USE bool monitor_start(struct monitor *monitor, struct error *err);
/* Waits for a monitor to finish, and removes what a killed one has left. */
void monitor_await(const struct settings *settings, const char *lock_path);

/* serve.c: the monitor's own process. Returns its exit status. */
int monitor_serve(void *argument);
/* Once the container has exited and no session is left, the monitor is done. */
void monitor_check_done(struct monitor *monitor);

/* session.c: serves one supervisor, and takes `connection`. Only the entrypoint gets the proxy's events. */
void session_start(struct monitor *monitor, int connection, bool entrypoint);
