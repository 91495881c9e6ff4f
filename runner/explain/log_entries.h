/* Everything that is known of a run, as events. */
#pragma once

#include "runner/explain/causes.h"
#include "runner/report/report.h"
#include "runner/supervisor/run_end.h"

/* Those that are known before the program starts. */
log_entries log_entries_of_plan(const struct report *report);
/* The rest. What the shim's records explain is also added to `evidence`, as observed. */
log_entries log_entries_collect(const struct explain_context *context, const struct report *report,
                                const struct run_end *end, struct evidence *evidence);
/* A line for people, with the cure. */
const char *log_entry_text(const struct log_entry *entry);
/* What was tried, such as "read /etc/motd". */
const char *log_entry_subject(const struct log_entry *entry);
