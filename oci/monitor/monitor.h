/* A container's process on the host. It holds the policy, the proxy and the secrets, briefs each supervisor
 * that starts inside, and stores their receipts. It ends with the container. */
#pragma once

#include "netns/proxy_client.h"
#include "oci/container_policy.h"
#include "oci/monitor/masked_paths.h"
#include "oci/monitor_protocol.h"
#include "runner/receipts/store.h"

struct keeper {
    const struct settings *settings;
    const char *lock_path;
    pid_t container; /* its first process */
    bool own_network, has_ceilings;
    struct network_spec network;
    struct view view;
    struct briefing briefing;

    struct gateway gateway;
    const char *socket_name;
    long filters; /* how many seccomp filters a supervisor has; negative until the first has called */
};

/* keeper_plan.c. It fetches the secrets, and is of no use if `found` gained errors. */
struct keeper keeper_plan(const struct settings *settings, const char *id, const char *bundle,
                          struct json_object *config, const struct charter *charter,
                          struct diagnostics *found);

/* Returns once a supervisor can call it, and its proxy, if any, has started. */
MUST_USE bool keeper_start(struct keeper *keeper, struct error *err);
/* Waits for a keeper to finish, and clears away what a killed one has left. */
void keeper_await(const struct settings *settings, const char *lock_path);

/* keeper_run.c: all that passes with one supervisor. */
/* Sends the policy and the way out. Only the entrypoint gets the proxy's events. */
MUST_USE bool keeper_brief(struct keeper *keeper, int connection, bool entrypoint);

/* A run's records, as they come. `connection` is -1 once no more will. */
struct intake {
    int connection, count;
    struct drafts drafts;
    struct run_record latest;
};

struct intake intake_begin(const struct keeper *keeper, int connection);
/* Waits for one record. After the last, or if none comes, it stores the latest and hangs up. */
void intake_step(const struct keeper *keeper, struct intake *intake);
void intake_finish(const struct keeper *keeper, struct intake *intake);
