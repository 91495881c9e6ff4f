/* For a run inside a container: its link to the process on the host that holds its secrets and its proxy, and
 * stores its receipt. */
#pragma once

#include "backends/backend.h"
#include "policy/compose/compose.h"

struct store_update;

struct host_link {
    const struct backend *backend;
    struct secrets secrets; /* with no values */
    struct proxy_client *proxy;

    bool signs; /* it has a key, and wants a predicate */

    /* As store_writer_apply. An append does not block, and is not confirmed; nor is a withdrawal. */
    MUST_USE bool (*send_update)(const struct host_link *self, const struct store_update *update,
                                 struct error *err);
    /* Waits until the update before has been applied. */
    MUST_USE bool (*confirm_update)(const struct host_link *self, struct error *err);
};
