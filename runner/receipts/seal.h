#pragma once

#include "base/error.h"
#include "runner/receipts/builder.h"
#include "runner/receipts/store.h"

struct sealed {
    struct stored place;
    const char *receipt, *digest;
};

/* The receipt of the run as it stands, bound to the event log as that stands. False if it would break its own
 * rules. */
MUST_USE bool receipt_seal(struct receipt_builder *run, const struct run_end *end, struct sealed *out,
                           struct error *err);
