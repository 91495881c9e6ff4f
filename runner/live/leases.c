#include "runner/live/leases.h"

#include "base/fd.h"
#include "base/os/boot_timer.h"
#include "base/os/clock.h"
#include "policy/leases/gate.h"
#include "policy/leases/lapse.h"
#include "policy/leases/needs.h"
#include "runner/live/network.h"
#include "runner/log.h"
#include "runner/run/record.h"
#include "runner/run/tool/login_broker.h"
#include "runner/supervisor/terminal_question.h"

#include <stdio.h>

enum { TELL_AGAIN_MILLISECONDS = 100 };

struct lease_watch {
    struct run *run;
    struct supervisor *supervisor;
    int timer;
    struct loop_source source, telling;
    struct live_change changes[DOMAIN_COUNT];
    const char *untold[DOMAIN_COUNT]; /* lines for the user */
};

bool run_leases_admit(struct run *run) {
    struct spec *spec = &run->spec;
    struct lease_refusal refusal;
    if (!spec->leases) return true;
    leases_issue(spec->leases, clock_boot_milliseconds(), time(NULL));
    gate_require_scopes(spec);
    EACH (lease, &spec->leases->items) {
        if (!(*lease)->is_delegable) continue;
        notes_add(&spec->gaps, (*lease)->domain,
                  "%s: delegable has no effect: handing leases to sub-agents is unsupported",
                  origin_text(&(*lease)->origin));
        PUSH(&spec->warnings, spec->gaps.items[spec->gaps.count - 1].text);
    }
    /* An unconfined run is refused whatever its leases cover. */
    if (run->options->isolation == ISOLATION_NONE ||
        gate_admits_launch(spec, run->policy.effective, clock_boot_milliseconds(), &refusal))
        return true;
    run->report.lease_refusal = refusal.name;
    plan_refuse(&run->report.plan, refusal.domain, REASON_POLICY, refusal.text);
    return false;
}

/* Without a network namespace, a published port is the program's own socket on the host. Under Sandlock, so
 * is a connection to a host port. */
static bool is_all_proxied(const struct report *report) {
    const struct network_spec *network = &report->spec->network;
    const enum egress_mode mode = report->candidate->capabilities.egress_mode;
    if (network->mode == NETWORK_SHARED || network->mode == NETWORK_DELEGATED) return false;
    EACH (planned, &report->plan.controls) {
        const enum control control = planned->requirement->control;
        if ((control == CONTROL_HOSTS || control == CONTROL_NO_NETWORK) && planned->reason) return false;
    }
    return mode == EGRESS_TRANSPARENT ||
           (!network->published.count && (mode == EGRESS_MEDIATED || !network->host_ports.count));
}

static void settle_network(const struct run *run) {
    struct leased_domain *domains = run->spec.leases->domains;
    domains[DOMAIN_EGRESS].effect = domains[DOMAIN_NAMES].effect =
        is_all_proxied(&run->report) ? LAPSE_ENDS_NETWORK : LAPSE_ENDS_RUN;
}

static bool holds_login(const struct run *run) {
    const struct login_broker *broker = run->login_broker;
    return needs_login(&run->spec) &&
           (!broker || broker->obstacle || broker->was_unbrokered || broker->command == COMMAND_PASTE);
}

static enum lapse_effect effect_on_credentials(const struct run *run) {
    const bool brokers = run->services.network.bindings.count;
    if (needs_passed_variables(&run->spec, run->policy.effective).count || holds_login(run) ||
        run->spec.network.mode == NETWORK_DELEGATED)
        return LAPSE_ENDS_RUN;
    return brokers ? LAPSE_ENDS_BROKERING : LAPSE_NONE;
}

void run_leases_plan(struct run *run) {
    struct leases *leases = run->spec.leases;
    if (!leases) return;
    settle_network(run);
    leases->domains[DOMAIN_CREDENTIAL].effect = effect_on_credentials(run);
    /* Nothing is taken away yet, since the backend builds on these rules. */
    lapse_narrow_network(leases, 0, &run->services.network);
    run->services.ceilings.time.leases = leases;
}

log_entries run_leases_entries(const struct run *run) {
    const struct leases *leases = run->spec.leases;
    log_entries all = {0};
    if (!leases) return all;
    EACH (lease, &leases->items) {
        const struct leased_domain *leased = &leases->domains[(*lease)->domain];
        PUSH(&all, (struct log_entry){
                       "control", "supervisor", (*lease)->domain, .target = (*lease)->id,
                       .detail = text_format("%s %s, for %u s", domain_tokens[(*lease)->domain],
                                             lease_scope_text(*lease), leased->shortest->ttl_seconds)});
    }
    return all;
}

static void record_lapse(struct lease_watch *watch, enum domain domain) {
    static const char *const consequences[] = {
        [LAPSE_ENDS_RUN] = "that cannot be taken back from a program, so the run was ended",
        [LAPSE_ENDS_NETWORK] = "the run has no network any more",
        [LAPSE_ENDS_BROKERING] = "the proxy sends no brokered secret or login any more",
        [LAPSE_NONE] = "the run held nothing under it"};
    struct leased_domain *leased = &watch->run->spec.leases->domains[domain];
    const struct lease *lease = leased->shortest;
    ARENA_USE(NULL);
    const char *text =
        text_format("the %s lease at %s lapsed after %u s; %s", domain_tokens[domain],
                    origin_text(&lease->origin), lease->ttl_seconds, consequences[leased->effect]);
    leased->has_lapsed = true;
    watch->untold[domain] = text;
    record_change(watch->run,
                  (struct log_entry){"change", "supervisor", domain, "lapse", lease->id, .detail = text});
}

void run_leases_tell(const struct run *run) {
    struct lease_watch *watch = run->lease_watch;
    for (enum domain domain = 0; watch && domain < DOMAIN_COUNT; domain++) {
        if (!watch->untold[domain]) continue;
        log_line("%s", watch->untold[domain]);
        /* While the program runs, the terminal is raw. */
        if (watch->timer >= 0 && isatty(STDERR_FILENO)) fputc('\r', stderr);
        watch->untold[domain] = NULL;
    }
}

/* A line that is printed over a question of --ask would go when that does. */
static void tell_when_visible(void *owner) {
    struct lease_watch *watch = owner;
    const struct terminal_output *output = &supervisor_question(watch->supervisor)->terminal->output;
    if (!terminal_output_is_current(output) || output->is_covered)
        loop_after(supervisor_loop(watch->supervisor), &watch->telling, TELL_AGAIN_MILLISECONDS,
                   tell_when_visible, watch);
    else
        run_leases_tell(watch->run);
}

/* If the proxy could not be told, its rules have run out, and it allows nothing. */
static void on_narrowed(struct live_change *change, bool has_failed, const char *text) {
    tell_when_visible(change->owner);
    if (has_failed) log_line("warning: the run has no network any more: %s", text);
}

static bool is_pending(const struct leased_domain *leased) {
    return leased->shortest && leased->effect != LAPSE_ENDS_RUN && !leased->has_lapsed;
}

static void on_timer(void *owner) {
    struct lease_watch *watch = owner;
    struct run *run = watch->run;
    int64_t next = 0;
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        const struct leased_domain *leased = &run->spec.leases->domains[domain];
        if (!is_pending(leased)) continue;
        if (lapse_due(leased) > clock_boot_milliseconds()) {
            if (!next || lapse_due(leased) < next) next = lapse_due(leased);
            continue;
        }
        record_lapse(watch, domain);
        watch->changes[domain] = (struct live_change){LIVE_EXPIRE, .on_done = on_narrowed, .owner = watch};
        if (leased->effect != LAPSE_NONE && supervisor_services(watch->supervisor)->proxy)
            live_network_change(run->live, &watch->changes[domain]);
        else
            tell_when_visible(watch);
    }
    boot_timer_set(watch->timer, (uint64_t)next * 1000, 0);
}

/* Any time in the past will do. */
static void look_again(const struct lease_watch *watch) { boot_timer_set(watch->timer, 1, 0); }

bool run_leases_watch(struct run *run, struct supervisor *supervisor, struct error *err) {
    if (!run->spec.leases) return true;
    const int timer = boot_timer_create();
    if (timer < 0) return error_set(err, errno, "time the leases: timerfd_create");
    struct lease_watch *watch = run->lease_watch = NEW(struct lease_watch);
    *watch = (struct lease_watch){run, supervisor, .timer = timer};
    loop_when_readable(supervisor_loop(supervisor), &watch->source, timer, on_timer, watch);
    look_again(watch);
    return true;
}

void run_leases_follow_network(struct run *run) {
    struct lease_watch *watch = run->lease_watch;
    if (!watch || watch->timer < 0) return;
    settle_network(run);
    watchdog_follow_leases(&supervisor_services(watch->supervisor)->watchdog);
    look_again(watch);
}

void run_leases_stop(struct run *run, const struct run_end *end) {
    struct lease_watch *watch = run->lease_watch;
    if (!watch || watch->timer < 0) return;
    loop_cancel(&watch->source);
    loop_cancel(&watch->telling);
    fd_drop(&watch->timer);
    if (end->start.result != START_RUNNING) return;
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        const struct leased_domain *leased = &run->spec.leases->domains[domain];
        if (is_pending(leased) && lapse_due(leased) <= clock_boot_milliseconds()) record_lapse(watch, domain);
    }
    if (end->lapsed) record_lapse(watch, end->lapsed->domain);
}
