#pragma once

#include "base/error.h"
#include "runner/receipts/builder.h"

struct sealed {
    struct stored place;
    const char *log, *receipt, *digest;
    const char *defect; /* a rule that it breaks, or NULL */
    bool last;          /* the run has ended */
};

/* Does the work that need not wait for the run to end. The caller has set `host_env`, `report`, `policy`,
 * `started` and `host_link`. */
void receipt_begin(struct receipt_builder *run);
/* Finishes and checks the receipt and the event log. */
struct sealed receipt_seal(struct receipt_builder *run, const struct run_end *end, const log_entries *all);
/* Returns the receipt's path or name, or NULL. */
const char *receipt_store(const struct receipt_builder *run, const struct sealed *sealed, struct error *err);
