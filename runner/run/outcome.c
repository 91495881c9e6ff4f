#include "runner/run/outcome.h"

#include "runner/cli/jq.h"
#include "runner/explain/hints.h"
#include "runner/live/leases.h"
#include "runner/log.h"
#include "runner/report/overview.h"
#include "runner/report/render.h"
#include "runner/report/summary.h"
#include "runner/run/changes.h"
#include "runner/run/record.h"
#include "runner/run/transaction.h"

#include <signal.h>
#include <stdio.h>

enum { MAX_LOGGED_REASONS = 8, MAX_NAMED_FILES = 5 };

void run_log_reasons(const struct report *report, const char *label, size_t from, size_t limit) {
    strings reasons = report_reasons(report);
    for (size_t i = from; i < reasons.count && i - from < limit; i++)
        log_line("%s: %s", label, reasons.items[i]);
    if (reasons.count > from && reasons.count - from > limit)
        log_line("%s: and %zu more; --report FILE lists them all", label, reasons.count - from - limit);
}

/* Stdout belongs to the program, so only a dry run prints there. */
bool run_publish(struct run *run) {
    const struct options *options = run->options;
    struct error err;
    bool to_stderr = !options->dry_run && !options->report && options->output != OUTPUT_DEFAULT;
    if (!options->dry_run && !run->file.usable && !to_stderr) return true;
    enum output format = options->output == OUTPUT_DEFAULT ? OUTPUT_KV : options->output;
    const char *text = render_report(&run->report, format);
    if ((options->jq && !jq_run(text, options->jq, &text, &err)) ||
        (run->file.usable && !report_file_save(&run->file, text, &err))) {
        log_line("error: %s", err.text);
        return false;
    }
    if (to_stderr) fputs(text, stderr);
    if (!options->dry_run) return true;
    const struct screen screen = screen_for(STDOUT_FILENO);
    if (options->output == OUTPUT_DEFAULT)
        text = screen.is_terminal ? overview_of_plan(screen, &run->report, &options->host_env)
                                  : render_report(&run->report, OUTPUT_TEXT);
    return print_text(text) == 0;
}

static bool leave_summary(struct run *run, int status, const log_entries *all) {
    struct error err;
    if (!run->summary.usable ||
        report_file_save(&run->summary, summary_text(&run->report, status, all), &err))
        return true;
    log_line("error: %s", err.text);
    return false;
}

int run_finish_refused(struct run *run) {
    const strings reasons = report_reasons(&run->report);
    signal(SIGXFSZ, SIG_IGN);
    record_note_no_run(run,
                       reasons.count ? text_format("was refused (%.300s)", reasons.items[0]) : "was refused");
    run_log_reasons(&run->report, "error: refusing to launch", 0, MAX_DIAGNOSTICS + 1);
    if (!run->options->quiet) hint_waivers(&run->report.plan);
    run_publish(run);
    int status = run->tool_missing && !run->options->dry_run ? STATUS_NOT_FOUND : STATUS_REFUSED;
    leave_summary(run, status, &(log_entries){0});
    return status;
}

static const char *name_some(const struct counted_paths *paths) {
    strings shown = paths->first;
    if (shown.count > MAX_NAMED_FILES) shown.count = MAX_NAMED_FILES;
    const char *named = strings_join(&shown, ", ");
    return shown.count < paths->count ? text_format("%s and %zu more", named, paths->count - shown.count)
                                      : named;
}

/* Even a quiet run is told, since nothing else would show it. */
static void tell_of_files(const struct kept_summary *summary) {
    if (summary->kept.count)
        log_line(
            "written outside the grants, and kept for %d days in %s: %s; --write DIR would write in place",
            KEPT_DAYS, summary->directory, name_some(&summary->kept));
    if (summary->lost.count)
        log_line("error: written outside the grants, and lost (%s): %s; --write DIR would write in place",
                 summary->problem, name_some(&summary->lost));
}

static void give_hints(const struct run *run, const struct run_end *end, const log_entries *all,
                       bool denied) {
    bool quiet = run->options->quiet, failed = run_end_is_failure(end);
    if (end->start.result != START_RUNNING) hint_not_executed(&run->spec, &end->start);
    if (!quiet) hint_events(all, run->spec.invocation.identity.session_id, failed || denied);
    hint_ceilings(&run->report.evidence->resources, failed, quiet);
    run_leases_tell(run);
    if (quiet && denied) log_line("--fail-on-denial: something was refused; aasm explain names it");
    if (!quiet && failed) hint_network(&run->spec, &run->report.candidate->capabilities);
    if (!run_transaction_was_discarded(run)) hint_held(&run->report.evidence->held, run->spec.workdir.path);
    EACH (warning, &run->report.evidence->warnings) log_line("warning: %s", *warning);
    tell_of_files(&run->report.evidence->kept);
    run_changes_tell(run);
    run_transaction_tell(run);
}

static bool exited_zero(const struct run_end *end) {
    return end->start.result == START_RUNNING && !run_end_is_failure(end) && !end->timed_out;
}

static bool fails_on_denial(const struct run *run, const struct run_end *end) {
    const struct evidence *evidence = run->report.evidence;
    return run->spec.invocation.fail_on_denial && exited_zero(end) &&
           (evidence_has_decision(evidence) || evidence->egress.breakdown);
}

bool run_succeeded(const struct run *run, const struct run_end *end) {
    return exited_zero(end) && !fails_on_denial(run, end);
}

int run_finish(struct run *run, const struct run_end *end, const log_entries *all, size_t reasons_logged,
               bool attested) {
    bool denied = fails_on_denial(run, end);
    give_hints(run, end, all, denied);
    run_log_reasons(&run->report, "degraded", reasons_logged, MAX_LOGGED_REASONS);
    bool published = run_publish(run);
    int status = denied ? STATUS_DENIALS : supervisor_exit_status(end);
    if (!status && (!published || !attested || run_transaction_fell_short(run))) status = STATUS_NOT_WRITTEN;
    return leave_summary(run, status, all) || status ? status : STATUS_NOT_WRITTEN;
}

void run_announce(struct run *run) {
    const struct backend *backend = run->report.candidate->backend;
    strings reasons = report_reasons(&run->report);
    const char *degradation = strings_join(&reasons, "\n");
    if (run->report.selection.considered.count > 1 && backend != run->announced && !run->options->quiet)
        log_line("using %s; --dry-run says why, and what it does not hold", backend->id);
    if (!run->announced || !text_equal(degradation, run->degradation))
        run_log_reasons(&run->report, "degraded", 0, MAX_LOGGED_REASONS);
    if (!run->announced && run->spec.network.mode == NETWORK_SHARED)
        log_line("warning: --no-proxy: the program shares the host's network");
    run->announced = backend;
    run->degradation = degradation;
}
