/* The run's part in a transaction. Each does nothing for a run that is none. */
#pragma once

#include "runner/run/state.h"

/* Once the launch is planned. False with a refusal. */
MUST_USE bool run_transaction_begin(struct run *run);
/* Once nothing of the sandbox runs, and before the receipt is finished. Puts the outcome in the report. */
void run_transaction_end(struct run *run, bool succeeded, bool was_stopped);
/* For a launch that was refused after all. */
void run_transaction_abandon(struct run *run);
void run_transaction_tell(const struct run *run);

static inline bool run_transaction_was_discarded(const struct run *run) {
    return run->report.transaction.discarded;
}
/* Whether its changes were neither applied nor kept as it was asked. */
static inline bool run_transaction_fell_short(const struct run *run) {
    return run->report.transaction.refusal;
}
