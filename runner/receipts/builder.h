/* Makes the two records of a run. No argument and no variable's value is in either. */
#pragma once

#include "runner/explain/log_entries.h"
#include "runner/receipts/redact.h"
#include "runner/receipts/store.h"
#include "runner/run/host_link.h"

#include <time.h>

struct receipt_builder {
    const struct host_env *host_env;
    const struct report *report;
    const struct policy *policy;
    time_t started;
    record_monitor *keep; /* instead of the store, or NULL */

    /* As far as they are known when the program starts. */
    struct redactor redactor;
    struct unnamed_files unnamed_files;
    struct buffer log;
    struct json_object *body;

    const struct run_end *end;
    time_t ended;
};

/* Adds JSON lines to the log. */
void build_event_log(struct receipt_builder *run, const log_entries *more);
void build_body_ahead(struct receipt_builder *run);
/* Sealed, and bound to the log. */
struct json_object *build_receipt(const struct receipt_builder *run);
