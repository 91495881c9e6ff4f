/* One run of `aasm run`, and the stages that run.c takes it through. */
#pragma once

#include "runner/cli/options.h"
#include "runner/receipts/seal.h"
#include "runner/report/report_file.h"

struct run {
    struct options *options;
    struct policy policy;
    struct spec spec;
    struct report report;
    struct report_file file, summary;
    bool has_state, tool_missing;
    struct receipt_builder receipt;
    struct sealed early;
    const struct backend *begun; /* whose execution it is */
    struct execution *execution;
    const struct backend *announced;
    const char *degradation; /* as it was announced */
};

/* run_prepare.c: from the options to the spec. Each is false if it has refused. */
bool run_refuse(struct run *run, enum reason reason, const char *detail);
MUST_USE bool run_check_request(struct run *run);
MUST_USE bool run_build_spec(struct run *run);
MUST_USE bool run_open_outputs(struct run *run);

/* run_receipt.c */
/* A chore. A container can be killed whole, so a patron gets an early receipt. It is written while the
 * launcher works, and sent only when the program has started. */
void run_advance_receipt(void *argument, enum moment moment);
/* It also ends the execution, while a patron stores the receipt. */
void run_leave_receipt(struct run *run, const struct run_end *end, const log_entries *all);

/* run_outcome.c: what is said. */
void run_log_reasons(const struct report *report, const char *label, size_t from, size_t limit);
/* Before the program starts. A further attempt repeats only what has changed. */
void run_announce(struct run *run);
bool run_publish(struct run *run);
void run_end_execution(struct run *run);
/* These return the exit status. */
int run_finish(struct run *run, const struct run_end *end, size_t reasons_said);
int run_finish_refused(struct run *run);
