#include "runner/hints.h"
#include "runner/query.h"
#include "runner/render.h"
#include "runner/run_stages.h"
#include "runner/say.h"
#include "runner/summary.h"

#include <stdio.h>

enum { MAX_SAID_REASONS = 8 };

void run_end_execution(struct run *run) {
    if (run->begun) run->begun->terminate(run->execution);
    run->begun = NULL;
}

void run_say_reasons(const struct report *report, const char *label, size_t from, size_t limit) {
    strings reasons = report_reasons(report);
    for (size_t i = from; i < reasons.count && i - from < limit; i++) say("%s: %s", label, reasons.items[i]);
    if (reasons.count > from && reasons.count - from > limit)
        say("%s: and %zu more; --report FILE lists them all", label, reasons.count - from - limit);
}

/* Stdout belongs to the program, so only a dry run prints there. */
bool run_publish(struct run *run) {
    const struct options *options = run->options;
    struct error err;
    bool to_stderr = !options->dry_run && !options->report && options->output != OUTPUT_DEFAULT;
    if (!options->dry_run && !run->file.usable && !to_stderr) return true;
    enum output format = options->output == OUTPUT_DEFAULT ? OUTPUT_KV : options->output;
    const char *text = render_report(&run->report, format);
    if ((options->jq && !query_run(text, options->jq, &text, &err)) ||
        (run->file.usable && !report_file_save(&run->file, text, &err))) {
        say("error: %s", err.text);
        return false;
    }
    if (to_stderr) fputs(text, stderr);
    return !options->dry_run ||
           print_text(options->output == OUTPUT_DEFAULT ? render_report(&run->report, OUTPUT_TEXT) : text) ==
               0;
}

static void leave_summary(struct run *run, int status, const events *all) {
    struct error err;
    if (run->summary.usable &&
        !report_file_save(&run->summary, summary_text(&run->report, status, all), &err))
        say("error: %s", err.text);
}

int run_finish_refused(struct run *run) {
    run_end_execution(run);
    run_say_reasons(&run->report, "error: refusing to launch", 0, MAX_DIAGNOSTICS + 1);
    if (!run->options->quiet) hint_waivers(&run->report.plan);
    run_publish(run);
    int status = run->tool_missing && !run->options->dry_run ? STATUS_NOT_FOUND : STATUS_REFUSED;
    leave_summary(run, status, &(events){0});
    return status;
}

static void give_hints(const struct run *run, const struct run_end *end, const events *all, bool denied) {
    bool quiet = run->options->quiet;
    if (end->start.result != START_RUNNING) hint_not_executed(&run->spec, &end->start);
    if (!quiet) hint_events(all, run->spec.invocation.identity.session_id, end->status || denied);
    hint_ceilings(&run->report.evidence->resources, end->status, quiet);
    if (quiet && denied) say("--fail-on-denial: something was refused; aasm explain names it");
    if (!quiet && end->status) hint_network(&run->spec, &run->report.candidate->capabilities);
}

static bool keeps_receipts(const struct run *run) { return run->has_state || run->options->patron; }

/* As it will stand once the program has started. */
static struct sealed seal_early(const struct run *run) {
    struct report report = run->report;
    struct account_of_run early = run->receipt;
    const struct run_end end = {.unobserved = true};
    struct evidence evidence = {0};
    report.candidate->backend->evidence(run->execution, &evidence);
    evidence.trace = (struct trace){.blind = "the run was killed before its records could be read"};
    evidence.shortfalls.count = 0;
    report.evidence = &evidence;
    early.report = &report;
    early.log = (struct buffer){0};
    buffer_add(&early.log, run->receipt.log.data, run->receipt.log.length);
    events all = events_collect(&(struct inquiry){&run->spec, &run->policy, &run->options->site}, &report,
                                &end, &evidence);
    return receipt_seal(&early, &end, &all);
}

void run_begin_receipt(void *argument) {
    struct run *run = argument;
    if (keeps_receipts(run)) receipt_begin(&run->receipt);
    if (run->options->patron) run->early = seal_early(run);
}

void run_leave_early_receipt(void *argument) {
    const struct run *run = argument;
    struct error err;
    if (run->options->patron && !receipt_store(&run->receipt, &run->early, &err))
        say("warning: this run has no receipt yet: %s", err.text);
}

static void leave_receipt(struct run *run, const struct run_end *end, const events *all) {
    struct error err = {.text = "the state directory cannot be used; set AASM_STATE_DIR to one of your own"};
    if (keeps_receipts(run)) {
        const struct sealed sealed = receipt_seal(&run->receipt, end, all);
        run->report.receipt = receipt_store(&run->receipt, &sealed, &err);
        run->report.seal = sealed.digest;
    }
    run_end_execution(run);
    if (run->report.receipt && run->options->patron && !run->options->patron->confirm(&err))
        run->report.receipt = NULL;
    if (!run->report.receipt) say("warning: this run has no receipt: %s", err.text);
}

int run_finish(struct run *run, const struct run_end *end, size_t reasons_said) {
    const struct inquiry inquiry = {&run->spec, &run->policy, &run->options->site};
    struct evidence *evidence = NEW(struct evidence);
    run->report.candidate->backend->evidence(run->execution, evidence);
    run->report.evidence = evidence;
    events all = events_collect(&inquiry, &run->report, end, evidence);
    bool denied = run->spec.invocation.fail_on_denial && !end->status && !end->timed_out &&
                  end->start.result == START_RUNNING &&
                  (evidence_has_decision(evidence) || evidence->egress.breakdown);
    /* First, since saying anything can block on a terminal or a pipe. */
    leave_receipt(run, end, &all);
    give_hints(run, end, &all, denied);
    run_say_reasons(&run->report, "degraded", reasons_said, MAX_SAID_REASONS);
    run_publish(run);
    int status = denied ? STATUS_DENIALS : supervise_exit_status(end);
    leave_summary(run, status, &all);
    return status;
}

void run_announce(struct run *run) {
    const struct backend *backend = run->report.candidate->backend;
    strings reasons = report_reasons(&run->report);
    const char *degradation = strings_join(&reasons, "\n");
    if (run->report.selection.considered.count > 1 && backend != run->announced && !run->options->quiet)
        say("using %s; --dry-run says why, and what it does not hold", backend->id);
    if (!run->announced || !text_equal(degradation, run->degradation))
        run_say_reasons(&run->report, "degraded", 0, MAX_SAID_REASONS);
    if (!run->announced && run->spec.network.mode == NETWORK_SHARED)
        say("warning: --no-proxy: the program shares the host's network");
    run->announced = backend;
    run->degradation = degradation;
}
