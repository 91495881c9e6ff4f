/* The state of one `aasm run`, which run.c takes through the stages in prepare.h, record.h and outcome.h. */
#pragma once

#include "runner/cli/options.h"
#include "runner/explain/log_entries.h"
#include "runner/receipts/store_writer.h"
#include "runner/report/event_stream.h"
#include "runner/report/report_file.h"
#include "runner/supervisor/supervisor.h"

struct run {
    struct options *options;
    struct policy policy;
    struct spec spec;
    struct report report;
    struct report_file file, summary;
    struct event_stream events;
    bool has_state, tool_missing;
    bool is_noted;                     /* as its project's latest launch */
    const struct signing_key *key;     /* or NULL */
    const char *predicate;             /* NULL unless it is to be signed */
    struct tool_state *tool_state;     /* or NULL */
    struct login_broker *login_broker; /* or NULL */

    struct change_recorder *changes; /* or NULL */
    struct transaction *transaction; /* while its stage exists; or NULL */
    struct services services;        /* as planned for the chosen backend */
    struct record_of_run *record;    /* of this attempt; or NULL */
    struct run_control *control;     /* the same */
    struct live_network *live;       /* the same */
    struct lease_watch *lease_watch; /* the same */
    int early_signal;                /* it came before the program started, and asked it to end; or 0 */
    const struct backend *announced;
    const char *degradation; /* as it was announced */
};

/* Adds a refusal to the report. Returns false. */
static inline bool run_refuse(struct run *run, enum reason reason, const char *detail) {
    plan_refuse(&run->report.plan, DOMAIN_COUNT, reason, text_format("%s", detail));
    return false;
}
