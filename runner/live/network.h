/* Changes to the network of a run that is going on. Each is checked as a flag would be, and is in the record
 * before it takes effect. */
#pragma once

#include "runner/run/state.h"

/* How the refusal of a revocation starts, if there is nothing to take away. */
#define NOT_ON_ALLOWLIST "this run's allowlist does not have "

enum live_action {
    LIVE_ALLOW,
    LIVE_ALLOW_ONCE, /* only checks and records it, for a connection that the caller lets through */
    LIVE_REVOKE,
    LIVE_PUBLISH,
    LIVE_EXPIRE,
};

/* It and its texts have to last until `on_done` has been called, or the run has ended. */
struct live_change {
    enum live_action action;
    const char *subject;
    uint32_t seconds; /* for LIVE_ALLOW; 0 is the whole run */
    const char *by;   /* for the record, as "aasm allow" */
    /* `text` says why it has failed, or else is a note for the user, or "". */
    void (*on_done)(struct live_change *change, bool has_failed, const char *text);
    void *owner;
    struct live_change *next;
};

struct live_network *live_network_create(struct run *run, struct supervisor *supervisor);
/* Changes are made in turn. */
void live_network_change(struct live_network *live, struct live_change *change);
/* Whether LIVE_ALLOW would be taken. `out` gets the entry, as far as broader tiers let it reach. */
MUST_USE bool live_network_admits(const struct live_network *live, const char *host, struct host_pattern *out,
                                  struct error *err);
/* The policy as it is now. It lasts until the next change. */
const struct document *live_network_policy(const struct live_network *live);
/* Its network, less what has lapsed. */
struct network_spec live_network_now(const struct live_network *live);
/* And has not allowed it again. */
bool live_network_has_revoked(const struct live_network *live, const struct endpoint *to);
/* It grows with each change. */
uint64_t live_network_version(const struct live_network *live);
/* Before supervisor_stop. `live` may be NULL. */
void live_network_stop(struct live_network *live);
