/* For a run inside a container: its link to the process on the host that holds its secrets and its proxy, and
 * stores its receipt. */
#pragma once

#include "backends/backend.h"
#include "policy/compose/compose.h"

struct stored;

struct host_link {
    const struct backend *backend;
    struct secrets secrets; /* with no values */
    struct proxy_client *proxy;

    /* A receipt that is not the `last` stands only until the next is sent. */
    MUST_USE bool (*send_receipt)(const struct host_link *self, const struct stored *run, const char *log,
                                  const char *receipt, bool last, struct error *err);
    /* Waits until the last is stored. */
    MUST_USE bool (*confirm_receipt)(const struct host_link *self, struct error *err);
};
