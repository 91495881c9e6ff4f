/* What has been granted and revoked since a run's launch. A change makes a new value, and leaves the old one
 * as it was.
 */
#pragma once

#include "policy/compose/compose.h"

enum { MAX_LIVE_GRANTS = 1000 };

struct grant {
    enum list_id list; /* LIST_HOSTS, LIST_PUBLISH, or LIST_HOSTS_DENY for what is revoked */
    const char *text;  /* canonical */
    int64_t until;     /* on clock_boot_milliseconds; or 0 */
};

/* In the order in which they were made. A later one outranks an earlier. */
typedef VEC(struct grant) grants;

/* Each copies all that it keeps. */
grants grants_with(const grants *before, struct grant grant);
grants grants_unexpired(const grants *before, int64_t now);
/* The earliest `until`, or 0. */
int64_t grants_next_expiry(const grants *list);

/* Whether a revocation among them covers `host`. */
bool grants_revoke(const grants *list, const struct host_pattern *host);

/* The launch's effective policy with them. NULL if the policy forbids one. */
struct document *grants_apply(const struct policy *launch, const grants *list, struct error *err);
