#pragma once

#include "base/error.h"
#include "runner/receipts/build.h"

/* Makes, checks and stores the receipt and the event log of a run that has just ended. Returns the receipt's
 * path, or NULL. `run->ended` and `run->screen` are set here. */
const char *receipt_issue(const struct site *site, struct account_of_run *run, struct error *err);
