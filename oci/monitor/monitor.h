/* A container's process on the host. It holds the policy, the proxy and the secrets, briefs each supervisor
 * that starts inside, and stores their receipts. It ends with the container. */
#pragma once

#include "netns/proxy_client.h"
#include "oci/container_policy.h"
#include "oci/monitor/masked_paths.h"
#include "oci/monitor_protocol.h"
#include "runner/receipts/store.h"

struct monitor {
    const struct settings *settings;
    const char *lock_path;
    pid_t container; /* its first process */
    bool own_network, has_ceilings;
    struct network_spec network;
    struct view view;
    struct guest_setup setup;

    struct proxy_client proxy;
    const char *socket_name;
    long filters; /* how many seccomp filters a supervisor has; negative until the first has called */
};

/* monitor_plan.c. It fetches the secrets, and is of no use if `found` gained errors. */
struct monitor monitor_plan(const struct settings *settings, const char *id, const char *bundle,
                            struct json_object *config, const struct container_policy *policy,
                            struct diagnostics *found);

/* Returns once a supervisor can call it, and its proxy, if any, has started. */
MUST_USE bool monitor_start(struct monitor *monitor, struct error *err);
/* Waits for a monitor to finish, and clears away what a killed one has left. */
void monitor_await(const struct settings *settings, const char *lock_path);

/* monitor_run.c: all that passes with one supervisor. */
/* Sends the policy and the way out. Only the entrypoint gets the proxy's events. */
MUST_USE bool session_send_setup(struct monitor *monitor, int connection, bool entrypoint);

/* A run's records, as they come. `connection` is -1 once no more will. */
struct receipt_reader {
    int connection, count;
    struct unnamed_files unnamed_files;
    struct run_record latest;
};

struct receipt_reader receipt_reader_begin(const struct monitor *monitor, int connection);
/* Waits for one record. After the last, or if none comes, it stores the latest and hangs up. */
void receipt_reader_step(const struct monitor *monitor, struct receipt_reader *reader);
void receipt_reader_finish(const struct monitor *monitor, struct receipt_reader *reader);
