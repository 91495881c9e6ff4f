#pragma once

#include "base/error.h"
#include "runner/receipts/build.h"

/* A chore, for a struct account_of_run that has its first five members: does what need not wait for the run's
 * end. */
void receipt_begin(void *account);
/* Finishes, checks and stores the receipt and the event log. Returns the receipt's path or name, or NULL. */
const char *receipt_issue(struct account_of_run *run, const struct run_end *end, const events *all,
                          struct error *err);
