/* When a run's receipt is built and stored. */
#pragma once

#include "runner/run/state.h"

/* Starts the program, and meanwhile builds what of the receipt is known already. */
MUST_USE bool run_start_with_receipt(struct run *run, struct supervisor *supervisor);
/* Sets the report's receipt, unless it fails. Through a host link, the receipt is only sent. */
MUST_USE bool run_store_receipt(struct run *run, const struct run_end *end, const log_entries *all,
                                struct error *err);
/* Through a host link, waits until it is stored. */
MUST_USE bool run_confirm_receipt(struct run *run, struct error *err);
