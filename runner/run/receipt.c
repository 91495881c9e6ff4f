#include "runner/log.h"
#include "runner/run/stages.h"

/* As it stands at the program's start. */
static struct sealed seal_early(const struct run *run) {
    struct report report = run->report;
    struct receipt_builder early = run->receipt;
    const struct run_end end = {.unobserved = true};
    struct evidence evidence = {0};
    report.candidate->backend->evidence(run->execution, &evidence);
    evidence.trace = (struct trace){.unavailable = "the run was killed before its records could be read"};
    evidence.shortfalls.count = 0;
    report.evidence = &evidence;
    early.report = &report;
    early.log = (struct buffer){0};
    buffer_add(&early.log, run->receipt.log.data, run->receipt.log.length);
    log_entries all =
        log_entries_collect(&(struct explain_context){&run->spec, &run->policy, &run->options->host_env},
                            &report, &end, &evidence);
    return receipt_seal(&early, &end, &all);
}

void run_advance_receipt(void *argument, enum moment moment) {
    struct run *run = argument;
    struct error err;
    if (!run->options->patron) {
        if (moment == MOMENT_STARTED && run->has_state) receipt_begin(&run->receipt);
        return;
    }
    if (moment == MOMENT_PLANNED) receipt_begin(&run->receipt);
    if (moment == MOMENT_RELEASED) run->early = seal_early(run);
    if (moment == MOMENT_STARTED && !receipt_store(&run->receipt, &run->early, &err))
        log_line("warning: this run has no receipt yet: %s", err.text);
}

void run_leave_receipt(struct run *run, const struct run_end *end, const log_entries *all) {
    struct error err = {.text = "the state directory cannot be used; set AASM_STATE_DIR to one of your own"};
    if (run->has_state || run->options->patron) {
        if (end->start.result != START_RUNNING && !run->options->patron) receipt_begin(&run->receipt);
        const struct sealed sealed = receipt_seal(&run->receipt, end, all);
        run->report.receipt = receipt_store(&run->receipt, &sealed, &err);
        run->report.seal = sealed.digest;
    }
    run_end_execution(run);
    if (run->report.receipt && run->options->patron && !run->options->patron->confirm(&err))
        run->report.receipt = NULL;
    if (!run->report.receipt) log_line("warning: this run has no receipt: %s", err.text);
}
