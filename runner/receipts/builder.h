/* Builds a run's receipt and event log. Neither holds an argument or a variable's value. */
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
    const struct host_link *host_link; /* receives the records instead of the state directory; or NULL */

    /* Filled in by receipt_begin, with what is known when the program starts. */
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
/* The sealed receipt, which holds the digest of the event log. */
struct json_object *build_receipt(const struct receipt_builder *run);
