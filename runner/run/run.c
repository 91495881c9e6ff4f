#include "runner/run/run.h"

#include "runner/attestation/predicate.h"
#include "runner/context.h"
#include "runner/learn/record.h"
#include "runner/live/control.h"
#include "runner/live/leases.h"
#include "runner/live/notice.h"
#include "runner/run/changes.h"
#include "runner/run/outcome.h"
#include "runner/run/prepare.h"
#include "runner/run/record.h"
#include "runner/run/tool_state.h"
#include "runner/run/transaction.h"
#include "runner/run/unconfined.h"
#include "runner/supervisor/job_control.h"

enum { MAX_ATTEMPTS = 8 };

/* A second kernel is slower and can do less, so it is tried only if the shared one is ruled out. */
static bool is_candidate(const struct run *run, const struct backend *backend) {
    const struct options *options = run->options;
    if (options->backend) return text_equal(backend->id, options->backend);
    if (options->isolation > ISOLATION_AUTO)
        return backend->boundary == isolation_boundary(options->isolation);
    return backend->boundary == BOUNDARY_SHARED_KERNEL ||
           (!(run->spec.boundaries >> BOUNDARY_SHARED_KERNEL & 1) &&
            run->spec.boundaries >> backend->boundary & 1);
}

/* The first `thorough` candidates get the thorough probe. */
static struct selection select_for(const struct run *run, size_t thorough) {
    const struct options *options = run->options;
    VEC(const struct backend *) order = {0};
    if (options->host_link) PUSH(&order, options->host_link->backend);
    for (const struct backend *const *backend = backends; *backend; backend++)
        if (is_candidate(run, *backend)) PUSH(&order, *backend);
    PUSH(&order, NULL);
    return select_backend(order.items, &run->spec, thorough);
}

/* Puts a selection in the report, and plans the services. False if the run is refused. */
static bool adopt(struct run *run, struct selection selection) {
    struct report *report = &run->report;
    struct candidate *shown = selection_shown(&selection);
    struct error err;
    report->selection = selection;
    report->selection_mode = run->options->backend ? "explicit" : "automatic";
    report->candidate = shown;
    report->plan = shown->plan;
    if (selection.chosen && !learned_check(run, shown->capabilities.cannot_learn)) return false;
    if (selection.chosen && !tool_state_follow_plan(run, &shown->plan)) return false;
    if (selection.chosen) {
        if (!services_plan(&run->spec, &shown->capabilities, &shown->plan, &run->services, &err))
            return run_refuse(run, REASON_SETUP, err.text);
        run_leases_plan(run);
        return run_changes_begin(run);
    }
    report->plan.refusals = (struct plan){0}.refusals;
    EACH (candidate, &selection.considered)
        EACH (refusal, &(*candidate)->plan.refusals)
            plan_refuse(&report->plan, refusal->domain, refusal->reason,
                        text_format("%s: %s", (*candidate)->backend->id, refusal->detail));
    return false;
}

/* The receipt is stored before anything is printed, since printing can block on a terminal or a pipe. */
static int finish(struct run *run, struct supervisor *supervisor, const struct run_end *end,
                  size_t reasons_logged) {
    const struct explain_context context = {&run->spec, &run->policy, &run->options->host_env};
    struct evidence *evidence = NEW(struct evidence);
    *evidence = supervisor_evidence(supervisor);
    run->report.evidence = evidence;
    log_entries all = log_entries_collect(&context, end, evidence);
    run_transaction_end(run, run_succeeded(run, end), end->asked_to_end);
    record_finish(run, end, &all);
    bool attested = record_close(run);
    if (run->spec.invocation.learn) learned_save(run, supervisor_collector(supervisor), end, &all);
    supervisor_destroy(supervisor);
    run_changes_collect(run);
    return run_finish(run, end, &all, reasons_logged, attested);
}

/* The failed attempt stood in for the thorough probe. Only that probe can tell a host that lacks something,
 * for which there may be another plan, from a fault in this run. */
static bool replan(struct run *run, const struct error *failure) {
    const struct candidate *tried = run->report.candidate;
    struct selection again = select_for(run, run->report.selection.considered.count);
    if (again.chosen && again.chosen->backend == tried->backend &&
        capabilities_equal(&again.chosen->capabilities, &tried->capabilities))
        return run_refuse(run, REASON_SETUP, failure->text);
    return adopt(run, again);
}

/* False, with a refusal, if the run cannot be recorded. */
static bool supervise(struct run *run, struct supervisor *supervisor) {
    struct error err;
    tool_state_attach(run, supervisor_loop(supervisor));
    if (!record_begin(run, supervisor, &err)) return run_refuse(run, REASON_SETUP, err.text);
    run_control_start(run, supervisor);
    if (!run_leases_watch(run, supervisor, &err)) return run_refuse(run, REASON_SETUP, err.text);
    if ((run->early_signal = job_control_pending_end()))
        return run_refuse(
            run, REASON_SETUP,
            text_format("SIG%s came before the program had started", sigabbrev_np(run->early_signal)));
    if (!supervisor_start(supervisor)) return true;
    record_stream(run);
    supervisor_wait(supervisor);
    return true;
}

static int launch(struct run *run) {
    const struct host_link *link = run->options->host_link;
    for (int attempt = 1;; attempt++) {
        struct supervisor *supervisor = NULL;
        size_t reasons_logged = report_reasons(&run->report).count;
        run_announce(run);
        bool created = supervisor_create(run->report.candidate, &run->spec, &run->services,
                                         link ? link->proxy : NULL, &supervisor),
             refused = created && !supervise(run, supervisor);
        run_control_stop(run);
        const struct run_end end = supervisor_stop(supervisor);
        run_leases_stop(run, &end);
        tool_state_detach(run, &end, supervisor_sink(supervisor));
        if (end.start.result != START_SETUP_FAILED) return finish(run, supervisor, &end, reasons_logged);
        bool may_have_started = end.start.error.code == ERROR_MAY_HAVE_STARTED;
        record_withdraw(run, may_have_started);
        supervisor_destroy(supervisor);
        if (!refused && (may_have_started || attempt == MAX_ATTEMPTS))
            refused = !run_refuse(run, REASON_SETUP, end.start.error.text);
        if (!refused && replan(run, &end.start.error)) continue;
        run_transaction_abandon(run);
        int status = run_finish_refused(run);
        return run->early_signal ? STATUS_SIGNALLED + run->early_signal : status;
    }
}

static int dry_run(struct run *run) {
    const struct candidate *chosen = run->report.candidate;
    const struct sandbox_request request = {&run->spec, &chosen->capabilities, &chosen->plan,
                                            .services = &run->services};
    struct error err;
    if (chosen->backend->check(chosen->backend, &request, &err)) return run_publish(run) ? 0 : STATUS_REFUSED;
    run_refuse(run, REASON_SETUP, err.text);
    return run_finish_refused(run);
}

static int run_unconfined(struct run *run) {
    if (!learned_check(run, "--isolation none observes nothing")) return run_finish_refused(run);
    const char *problem = unconfined_objection(&run->policy, &run->spec);
    if (problem) {
        run_refuse(run, REASON_POLICY, problem);
        return run_finish_refused(run);
    }
    run->report.plan.posture = LAUNCH_NO_BOUNDARY;
    run->report.ambient = run->spec.removed;
    run->spec.removed = (strings){0};
    if (!run->options->dry_run) run_log_reasons(&run->report, "warning", 0, 1);
    record_note_no_run(run, "had no boundary, and so has no receipt");
    if (!run_publish(run)) return STATUS_REFUSED;
    return run->options->dry_run ? 0 : unconfined_exec(&run->spec);
}

int run_reject(struct options *options, int status) {
    struct run run = {.options = options};
    struct error err;
    if (context_settle_workdir(&options->host_env, options->workdir, &err) && run_supersede_earlier(&run))
        record_note_no_run(&run, "had an error in its command line");
    return status;
}

int run(struct options *options) {
    struct run *run = NEW(struct run);
    run->options = options;
    run->report.spec = &run->spec;
    bool is_sound = run_check_request(run),
         viable = run_supersede_earlier(run) && is_sound && run_changes_recover(run) && run_build_spec(run);
    if (!run_open_outputs(run) || !viable) return run_finish_refused(run);
    /* Before the file of --events is created, which could make the work tree dirty. */
    if (!options->dry_run && (options->host_link ? options->host_link->signs : run->key != NULL))
        run->predicate = predicate_measure(&run->spec, &run->policy, &options->host_env);
    if (!run_open_events(run)) return run_finish_refused(run);
    if (options->isolation == ISOLATION_NONE) return run_unconfined(run);
    notice_prepare(run);
    bool is_planned = adopt(run, select_for(run, options->dry_run ? SIZE_MAX : 0)) &&
                      (options->dry_run || run_transaction_begin(run));
    int status = !is_planned ? run_finish_refused(run) : options->dry_run ? dry_run(run) : launch(run);
    run_changes_close(run);
    notice_remove(run);
    return status;
}
