/* Makes the two records of a run. No argument and no variable's value is in either. */
#pragma once

#include "runner/events.h"
#include "runner/receipts/screen.h"

#include <time.h>

struct account_of_run {
    const struct report *report;
    const struct policy *policy;
    const struct run_end *end;
    const events *events;
    struct screen screen;
    time_t started, ended;
};

/* JSON lines. */
struct buffer build_event_log(const struct account_of_run *run);
/* Sealed, and bound to the log. */
struct json_object *build_receipt(const struct account_of_run *run, const struct buffer *log);
