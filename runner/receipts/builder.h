/* Makes the two records of a run. No argument and no variable's value is in either. */
#pragma once

#include "runner/explain/log_entries.h"
#include "runner/receipts/redact.h"
#include "runner/receipts/store.h"
#include "runner/run/host_link.h"

#include <time.h>

struct account_of_run {
    const struct site *site;
    const struct report *report;
    const struct policy *policy;
    time_t started;
    record_keeper *keep; /* instead of the store, or NULL */

    /* As far as they are known when the program starts. */
    struct screen screen;
    struct drafts drafts;
    struct buffer log;
    struct json_object *body;

    const struct run_end *end;
    time_t ended;
};

/* Adds JSON lines to the log. */
void build_event_log(struct account_of_run *run, const events *more);
void build_body_ahead(struct account_of_run *run);
/* Sealed, and bound to the log. */
struct json_object *build_receipt(const struct account_of_run *run);
