/* The state of one `aasm run`, which run.c takes through the stages in prepare.h, receipt.h and outcome.h. */
#pragma once

#include "runner/cli/options.h"
#include "runner/receipts/seal.h"
#include "runner/report/report_file.h"
#include "runner/supervisor/supervisor.h"

struct run {
    struct options *options;
    struct policy policy;
    struct spec spec;
    struct report report;
    struct report_file file, summary;
    bool has_state, tool_missing;
    struct tool_state *tool_state; /* or NULL */

    struct services services; /* as planned for the chosen backend */
    struct receipt_builder receipt;
    const struct backend *announced;
    const char *degradation; /* as it was announced */
};

/* Adds a refusal to the report. Returns false. */
static inline bool run_refuse(struct run *run, enum reason reason, const char *detail) {
    plan_refuse(&run->report.plan, DOMAIN_COUNT, reason, text_format("%s", detail));
    return false;
}
