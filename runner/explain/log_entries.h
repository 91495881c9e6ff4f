/* Everything that is known of a run, as events. */
#pragma once

#include "runner/explain/causes.h"
#include "runner/report/report.h"
#include "runner/supervisor/run_end.h"

/* Those that are known before the program starts. */
log_entries log_entries_of_plan(const struct report *report);
/* For a check or a decision. */
log_entries log_entries_of_record(const struct explain_context *context, const struct record *record);

/* How many of the shim's entries there have been. Zeroed is none. */
struct trace_quota {
    uint64_t denials, absent;
};

/* While the program runs. The shim's records are examined for at most `milliseconds`. */
log_entries log_entries_so_far(const struct explain_context *context, struct evidence *evidence,
                               struct trace_quota *quota, int milliseconds);
struct log_entry log_entry_of_end(const struct run_end *end);
/* Once it has ended: all but the plan's. What the shim's records explain is also added to `evidence`, as
 * observed. */
log_entries log_entries_collect(const struct explain_context *context, const struct run_end *end,
                                struct evidence *evidence);
/* A line for people, with the cure. */
const char *log_entry_text(const struct log_entry *entry);
/* Equal for entries that differ only in how often they happened. */
const char *log_entry_key(const struct log_entry *entry);
/* What was tried, such as "read /etc/motd". */
const char *log_entry_subject(const struct log_entry *entry);
