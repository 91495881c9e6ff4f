#include "runner/run/run.h"

#include "runner/run/stages.h"
#include "runner/run/unconfined.h"

#include <signal.h>

enum { MAX_ATTEMPTS = 8 };

static const struct backend *const *candidates(const struct options *options) {
    VEC(const struct backend *) order = {0};
    if (options->patron) PUSH(&order, options->patron->backend);
    for (const struct backend *const *backend = backends; *backend; backend++)
        if (options->backend
                ? text_equal((*backend)->id, options->backend)
                : options->isolation != ISOLATION_PROCESS || (*backend)->boundary == BOUNDARY_SHARED_KERNEL)
            PUSH(&order, *backend);
    PUSH(&order, NULL);
    return order.items;
}

static void begin_execution(struct run *run, const struct backend *backend) {
    if (run->begun == backend) return;
    run_end_execution(run);
    run->begun = backend;
    run->execution = backend->begin(!run->options->dry_run);
}

static bool adopt(struct run *run, struct selection selection) {
    const struct options *options = run->options;
    struct report *report = &run->report;
    struct candidate *shown = selection_shown(&selection);
    struct error err;
    report->selection = selection;
    report->selection_mode = options->backend ? "explicit" : "automatic";
    report->candidate = shown;
    report->plan = shown->plan;
    if (selection.chosen) {
        begin_execution(run, shown->backend);
        return shown->backend->prepare(run->execution, &run->spec, &shown->capabilities, &shown->plan,
                                       &err) ||
               run_refuse(run, REASON_SETUP, err.text);
    }
    report->plan.refusals = (struct plan){0}.refusals;
    EACH (candidate, &selection.considered)
        EACH (refusal, &(*candidate)->plan.refusals)
            plan_refuse(&report->plan, refusal->domain, refusal->reason,
                        text_format("%s: %s", (*candidate)->backend->id, refusal->detail));
    return false;
}

static int launch(struct run *run) {
    for (int attempt = 1;; attempt++) {
        const struct backend *backend = run->report.candidate->backend;
        size_t reasons_said = report_reasons(&run->report).count;
        run_announce(run);
        const struct patron *patron = run->options->patron;
        run->receipt = (struct receipt_builder){&run->options->host_env, &run->report, &run->policy,
                                                time(NULL), .keep = patron ? patron->keep : NULL};
        struct run_end end = supervise(backend, run->execution, &run->spec.invocation,
                                       (struct chore){run_advance_receipt, run});
        if (end.start.result != START_SETUP_FAILED) return run_finish(run, &end, reasons_said);
        /* The attempt stood in for the thorough probe. Only that can tell an unfit host from a fault in this
         * run. */
        struct selection again =
            select_backend(candidates(run->options), &run->spec, run->report.selection.considered.count);
        bool same = attempt == MAX_ATTEMPTS || (again.chosen && again.chosen->backend == backend &&
                                                again.chosen->capabilities.missing_features ==
                                                    run->report.candidate->capabilities.missing_features);
        if (!same) run_end_execution(run);
        if (same ? !run_refuse(run, REASON_SETUP, end.start.error.text) : !adopt(run, again))
            return run_finish_refused(run);
    }
}

static int run_unconfined(struct run *run) {
    const char *problem = unconfined_objection(&run->policy, &run->spec);
    if (problem && !run_refuse(run, REASON_POLICY, problem)) return run_finish_refused(run);
    run->report.plan.posture = LAUNCH_NO_BOUNDARY;
    run->report.ambient = run->spec.removed;
    run->spec.removed = (strings){0};
    if (!run->options->dry_run) run_log_reasons(&run->report, "warning", 0, 1);
    if (!run_publish(run)) return STATUS_REFUSED;
    return run->options->dry_run ? 0 : unconfined_exec(&run->spec);
}

int run(struct options *options) {
    struct run *run = NEW(struct run);
    run->options = options;
    run->report.spec = &run->spec;
    /* If the caller ignores it, the kernel would reap our children before we learn how they ended. */
    signal(SIGCHLD, SIG_DFL);
    bool viable = run_check_request(run);
    if (viable && options->isolation != ISOLATION_NONE) begin_execution(run, candidates(options)[0]);
    viable = viable && run_build_spec(run);
    if (!run_open_outputs(run) || !viable) return run_finish_refused(run);
    if (options->isolation == ISOLATION_NONE) return run_unconfined(run);
    if (!adopt(run, select_backend(candidates(options), &run->spec, options->dry_run ? SIZE_MAX : 0)))
        return run_finish_refused(run);
    if (!options->dry_run) return launch(run);
    return run_publish(run) ? 0 : STATUS_REFUSED;
}
