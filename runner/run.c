#include "runner/run.h"

#include "base/fd.h"
#include "base/path.h"
#include "netns/roster.h"
#include "policy/lower.h"
#include "policy/rules.h"
#include "runner/context.h"
#include "runner/descriptors.h"
#include "runner/hints.h"
#include "runner/query.h"
#include "runner/receipts/issue.h"
#include "runner/render.h"
#include "runner/report_file.h"
#include "runner/say.h"
#include "runner/state.h"
#include "runner/summary.h"
#include "runner/terminal.h"
#include "runner/unconfined.h"

#include <signal.h>
#include <stdio.h>

enum { MAX_SAID_REASONS = 8, MAX_ATTEMPTS = 8, PLANNING_BYTES = 256 << 10 };

struct run {
    struct options *options;
    struct policy policy;
    struct spec spec;
    struct report report;
    struct report_file file, summary;
    bool has_state, tool_missing;
    struct account_of_run receipt;
    const struct backend *begun; /* whose execution it is */
    struct execution *execution;
    const struct backend *announced;
    const char *degradation; /* as it was announced */
};

/* Always false. */
static bool refuse(struct run *run, enum reason reason, const char *detail) {
    plan_refuse(&run->report.plan, DOMAIN_COUNT, reason, text_format("%s", detail));
    return false;
}

static bool check_request(struct run *run) {
    struct options *options = run->options;
    struct invocation *invocation = &options->invocation;
    struct error err;
    if (!context_mint_identity(&invocation->identity, options->dry_run, &err))
        return refuse(run, REASON_SETUP, err.text);
    if (options->isolation != ISOLATION_NONE) invocation->terminal_fds = terminal_find();
    run->spec.invocation = *invocation;
    EACH (name, &options->unsupported)
        refuse(run, REASON_UNSUPPORTED, text_format("%s is unsupported in this release", *name));
    if (invocation->account.switched && geteuid() != 0)
        refuse(run, REASON_SETUP, "--user needs root; leave it out to run as yourself");
    if (!context_settle_workdir(&options->site, options->workdir, &err) ||
        !descriptors_survey(invocation, &run->report.descriptors, &err))
        refuse(run, REASON_SETUP, err.text);
    return !run->report.plan.refusals.count;
}

static void prepare_cache(struct run *run) {
    struct file_spec *files = &run->spec.files;
    struct error err = {.text = "the state directory cannot be used; set AASM_STATE_DIR"};
    if (!files->cache || run->options->dry_run) return;
    if (run->has_state && state_create_cache(files->cache, &run->spec.invocation.account, &err)) return;
    notes_add(&run->spec.gaps, DOMAIN_WRITE, "the cache does not persist: %s", err.text);
    files->cache = NULL;
}

/* With no state of its own, the tool starts afresh in the private home. */
static void prepare_tool_state(struct run *run) {
    struct file_spec *files = &run->spec.files;
    struct error err = {.text = "the state directory cannot be used; set AASM_STATE_DIR"};
    if (!files->tool || !files->tool->state.count) return;
    if (files->tool_state && (run->options->dry_run ||
                              (run->has_state && state_create_for_tool(files->tool_state, files->tool,
                                                                       &run->spec.invocation.account, &err))))
        return;
    const char *gap =
        text_format("%s's state does not persist: %s", files->tool->name,
                    files->tool_state || !run->options->site.state
                        ? err.text
                        : "the policy keeps no cache; filesystem.cache has to be \"workspace\" in every "
                          "document that limits writing");
    notes_add(&run->spec.gaps, DOMAIN_WRITE, "%s", gap);
    if (!run->options->quiet && run->options->isolation != ISOLATION_NONE) say("warning: %s", gap);
    files->tool_state = NULL;
    EACH (seed, &files->tool->seeds) PUSH(&files->home_files, *seed);
}

static bool find_tool(struct run *run) {
    const struct tool *tool = run->policy.tool;
    run->tool_missing = !run->policy.program;
    if (run->tool_missing) return refuse(run, REASON_SETUP, tool_missing(tool, &run->options->site));
    if (tool->untested && !run->options->quiet)
        say("warning: the profile %s is untested: it has not been run against the real program", tool->name);
    return true;
}

static void fetch_secrets(struct run *run, struct diagnostics *found) {
    struct policy *policy = &run->policy;
    const struct options *options = run->options;
    if (!options->patron && !options->invocation.proxy.port) {
        secrets_fetch(policy->effective, &options->site, &policy->secrets, found);
        return;
    }
    if (options->patron)
        policy->secrets = options->patron->secrets;
    else
        roster_fetch(&options->invocation.proxy, &policy->secrets, found);
    /* They are only for the tree's other hosts, and an image may have none. */
    if (policy->secrets.found.count)
        secrets_fetch_roots(&options->site, &policy->secrets, NEW(struct diagnostics));
}

static bool build_spec(struct run *run) {
    struct options *options = run->options;
    struct policy *policy = &run->policy;
    struct diagnostics found = {0};
    /* First, because it has to exist in order to be hidden. */
    run->has_state = !options->dry_run && state_prepare(&options->site);
    options->policy.may_be_absent = options->isolation == ISOLATION_NONE;
    bool lowered = policy_compose(&options->policy, &options->site, policy, &found);
    if (lowered) fetch_secrets(run, &found);
    if (lowered && policy->tool && !find_tool(run)) return false;
    if (!lowered || !policy_lower(policy, &options->site, &options->invocation,
                                  state_paths(&options->site, &options->invocation.account, policy->tool),
                                  &run->spec, &found)) {
        EACH (error, &found.errors) refuse(run, REASON_POLICY, *error);
        return false;
    }
    run->report.sources = policy->sources;
    if (!options->quiet)
        EACH (warning, &run->spec.warnings) say("warning: %s", *warning);
    prepare_cache(run);
    prepare_tool_state(run);
    struct error err;
    return descriptors_check_reach(&run->spec, &err) || refuse(run, REASON_SETUP, err.text);
}

static bool open_output(struct run *run, const char *option, const char *given, struct report_file *file) {
    const struct site *site = &run->options->site;
    struct error err;
    if (!given) return true;
    const char *path = site_path(site, site->cwd, given);
    return report_file_open(file, option, path ? path : given, &run->spec.files, &err) ||
           refuse(run, REASON_SETUP, err.text);
}

static bool open_outputs(struct run *run) {
    bool report = open_output(run, "--report", run->options->report, &run->file),
         summary = open_output(run, "--summary", run->options->summary, &run->summary);
    return report && summary;
}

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

static void end_execution(struct run *run) {
    if (run->begun) run->begun->terminate(run->execution);
    run->begun = NULL;
}

static void begin_execution(struct run *run, const struct backend *backend) {
    if (run->begun == backend) return;
    end_execution(run);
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
               refuse(run, REASON_SETUP, err.text);
    }
    report->plan.refusals = (struct plan){0}.refusals;
    EACH (candidate, &selection.considered)
        EACH (refusal, &(*candidate)->plan.refusals)
            plan_refuse(&report->plan, refusal->domain, refusal->reason,
                        text_format("%s: %s", (*candidate)->backend->id, refusal->detail));
    return false;
}

static void say_reasons(const struct report *report, const char *label, size_t from, size_t limit) {
    strings reasons = report_reasons(report);
    for (size_t i = from; i < reasons.count && i - from < limit; i++) say("%s: %s", label, reasons.items[i]);
    if (reasons.count > from && reasons.count - from > limit)
        say("%s: and %zu more; --report FILE lists them all", label, reasons.count - from - limit);
}

/* Stdout belongs to the program, so only a dry run prints there. */
static bool publish(struct run *run) {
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

static int finish_refused(struct run *run) {
    end_execution(run);
    say_reasons(&run->report, "error: refusing to launch", 0, MAX_DIAGNOSTICS + 1);
    if (!run->options->quiet) hint_waivers(&run->report.plan);
    publish(run);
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

/* A container can be killed whole, and its patron then has only this. */
static void leave_early_receipt(void *argument) {
    struct run *run = argument;
    struct report report = run->report;
    struct account_of_run early = {&run->options->site, &report, &run->policy, run->receipt.started,
                                   .keep = run->receipt.keep};
    const struct run_end end = {.unobserved = true};
    struct evidence evidence = {0};
    struct error err;
    report.candidate->backend->evidence(run->execution, &evidence);
    evidence.trace = (struct trace){.blind = "the run was killed before its records could be read"};
    evidence.shortfalls.count = 0;
    report.evidence = &evidence;
    receipt_begin(&early);
    events all = events_collect(&(struct inquiry){&run->spec, &run->policy, &run->options->site}, &report,
                                &end, &evidence);
    if (!receipt_issue(&early, &end, &all, &err)) say("warning: this run has no receipt yet: %s", err.text);
}

static void leave_receipt(struct run *run, const struct run_end *end, const events *all) {
    struct error err = {.text = "the state directory cannot be used; set AASM_STATE_DIR to one of your own"};
    if (keeps_receipts(run)) run->report.receipt = receipt_issue(&run->receipt, end, all, &err);
    run->report.seal = run->receipt.seal;
    end_execution(run);
    if (!run->report.receipt) say("warning: this run has no receipt: %s", err.text);
}

static int finish(struct run *run, const struct run_end *end, size_t reasons_said) {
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
    say_reasons(&run->report, "degraded", reasons_said, MAX_SAID_REASONS);
    publish(run);
    int status = denied ? STATUS_DENIALS : supervise_exit_status(end);
    leave_summary(run, status, &all);
    return status;
}

/* Before the program starts. A further attempt repeats only what has changed. */
static void announce(struct run *run) {
    const struct backend *backend = run->report.candidate->backend;
    strings reasons = report_reasons(&run->report);
    const char *degradation = strings_join(&reasons, "\n");
    if (run->report.selection.considered.count > 1 && backend != run->announced && !run->options->quiet)
        say("using %s; --dry-run says why, and what it does not hold", backend->id);
    if (!run->announced || !text_equal(degradation, run->degradation))
        say_reasons(&run->report, "degraded", 0, MAX_SAID_REASONS);
    if (!run->announced && run->spec.network.mode == NETWORK_SHARED)
        say("warning: --no-proxy: the program shares the host's network");
    run->announced = backend;
    run->degradation = degradation;
}

static int launch(struct run *run) {
    for (int attempt = 1;; attempt++) {
        const struct backend *backend = run->report.candidate->backend;
        size_t reasons_said = report_reasons(&run->report).count;
        announce(run);
        const struct patron *patron = run->options->patron;
        run->receipt = (struct account_of_run){&run->options->site, &run->report, &run->policy, time(NULL),
                                               .keep = patron ? patron->keep : NULL};
        struct run_end end =
            supervise(backend, run->execution, &run->spec.invocation,
                      (struct chore){keeps_receipts(run) ? receipt_begin : NULL, &run->receipt},
                      (struct chore){patron ? leave_early_receipt : NULL, run});
        if (end.start.result != START_SETUP_FAILED) return finish(run, &end, reasons_said);
        /* The attempt stood in for the thorough probe. Only that can tell an unfit host from a fault in this
         * run. */
        struct selection again =
            select_backend(candidates(run->options), &run->spec, run->report.selection.considered.count);
        bool same = attempt == MAX_ATTEMPTS ||
                    (again.chosen && again.chosen->backend == backend &&
                     again.chosen->capabilities.gaps == run->report.candidate->capabilities.gaps);
        if (!same) end_execution(run);
        if (same ? !refuse(run, REASON_SETUP, end.start.error.text) : !adopt(run, again))
            return finish_refused(run);
    }
}

static int run_unconfined(struct run *run) {
    const char *problem = unconfined_objection(&run->policy, &run->spec);
    if (problem && !refuse(run, REASON_POLICY, problem)) return finish_refused(run);
    run->report.plan.posture = LAUNCH_NO_BOUNDARY;
    run->report.ambient = run->spec.removed;
    run->spec.removed = (strings){0};
    if (!run->options->dry_run) say_reasons(&run->report, "warning", 0, 1);
    if (!publish(run)) return STATUS_REFUSED;
    return run->options->dry_run ? 0 : unconfined_exec(&run->spec);
}

int run(struct options *options) {
    struct run *run = NEW(struct run);
    run->options = options;
    run->report.spec = &run->spec;
    /* If the caller ignores it, the kernel would reap our children before we learn how they ended. */
    signal(SIGCHLD, SIG_DFL);
    bool viable = check_request(run);
    if (viable && options->isolation != ISOLATION_NONE) begin_execution(run, candidates(options)[0]);
    mem_prefault(PLANNING_BYTES);
    viable = viable && build_spec(run);
    if (!open_outputs(run) || !viable) return finish_refused(run);
    if (options->isolation == ISOLATION_NONE) return run_unconfined(run);
    if (!adopt(run, select_backend(candidates(options), &run->spec, options->dry_run ? SIZE_MAX : 0)))
        return finish_refused(run);
    if (!options->dry_run) return launch(run);
    return publish(run) ? 0 : STATUS_REFUSED;
}
