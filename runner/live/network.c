#include "runner/live/network.h"

#include "backends/common/live_network.h"
#include "base/os/clock.h"
#include "policy/leases/lapse.h"
#include "policy/net/egress.h"
#include "policy/parse/values.h"
#include "policy/rules.h"
#include "runner/live/grants.h"
#include "runner/live/leases.h"
#include "runner/live/planned_run.h"
#include "runner/run/record.h"

/* The loop's clock stands still while the machine is suspended, so an expiry is looked for this often. If we
 * are stopped for longer than the grace, the proxy closes the network by itself. */
enum { EXPIRY_POLL_MILLISECONDS = 250, EXPIRY_GRACE_MILLISECONDS = 1000 };

static const char *const action_words[] = {"allow", "allow", "revoke", "publish", "expire"};

/* Each has an arena of its own, which is freed when another takes its place. */
struct present {
    struct arena arena;
    grants grants;
    const struct document *effective;
};

struct widest {
    struct arena arena;
    grants grants; /* all that were ever made */
    struct planned_run *planned;
};

struct live_network {
    struct run *run;
    struct supervisor *supervisor;
    struct planned_run launch;
    struct present now, next;
    struct widest widest, wider; /* the second has no plan unless the change that is under way widens it */
    struct live_change *queue, expiry;
    uint64_t version;
    bool is_busy, is_starting, expiry_is_queued;
    struct loop_source timer;
};

struct live_network *live_network_create(struct run *run, struct supervisor *supervisor) {
    struct live_network *live = NEW(struct live_network);
    *live = (struct live_network){run,
                                  supervisor,
                                  {run->policy, run->spec, *run->report.candidate},
                                  .now.effective = run->policy.effective,
                                  .widest.planned = &live->launch};
    return live;
}

static bool is_in(const grants *list, const struct grant *grant) {
    EACH (other, list)
        if (other->list == grant->list && text_equal(other->text, grant->text)) return true;
    return false;
}

static bool plan_wider(const struct live_network *live, struct grant grant, struct widest *out,
                       struct error *err) {
    if (live->widest.grants.count == MAX_LIVE_GRANTS)
        return error_set(
            err, 0, "this run has been granted %d hosts and ports already; use wildcards, and start it again",
            MAX_LIVE_GRANTS);
    grant.until = 0;
    out->grants = grants_with(&live->widest.grants, grant);
    out->planned = NEW(struct planned_run);
    struct document *effective = grants_apply(&live->launch.policy, &out->grants, err);
    return effective &&
           planned_run_widen(&live->launch, &live->run->options->host_env, effective, out->planned, err);
}

static bool parse(const struct live_change *change, struct grant *grant, struct rule *rule,
                  struct error *err) {
    enum list_id list = change->action == LIVE_PUBLISH ? LIST_PUBLISH : LIST_HOSTS;
    const char *problem = value_parse_entry(list, change->subject, rule);
    *grant =
        (struct grant){change->action == LIVE_REVOKE ? LIST_HOSTS_DENY : list, rule->text,
                       change->seconds ? clock_boot_milliseconds() + (int64_t)change->seconds * 1000 : 0};
    return !problem || error_set(err, 0, "%s", problem);
}

/* A denial outranks every grant. */
static bool check_not_revoked(const struct document *effective, const struct rule *rule, struct error *err) {
    const struct rule *denial = rules_covering(&effective->lists[LIST_HOSTS_DENY].rules, ENTRY_HOST, rule);
    return !denial || error_set(err, 0, "%s was revoked; allow all of that again first", denial->text);
}

bool live_network_admits(const struct live_network *live, const char *host, struct host_pattern *out,
                         struct error *err) {
    struct rule rule = {0};
    struct grant grant;
    struct widest wider = live->widest;
    if (!parse(&(struct live_change){LIVE_ALLOW, .subject = host}, &grant, &rule, err) ||
        !(is_in(&wider.grants, &grant) ? planned_run_is_leased(wider.planned, err)
                                       : plan_wider(live, grant, &wider, err)))
        return false;
    const struct rule *entry =
        rules_covering(&wider.planned->policy.effective->lists[LIST_HOSTS].rules, ENTRY_HOST, &rule);
    *out = *rule.host;
    if (entry && entry->host->reach < out->reach) out->reach = entry->host->reach;
    return true;
}

const struct document *live_network_policy(const struct live_network *live) { return live->now.effective; }

struct network_spec live_network_now(const struct live_network *live) {
    struct network_spec network = network_of(live->now.effective);
    lapse_narrow_network(live->launch.spec.leases, clock_boot_milliseconds(), &network);
    return network;
}

bool live_network_has_revoked(const struct live_network *live, const struct endpoint *to) {
    const struct network_spec network = network_of(live->now.effective);
    const struct host_pattern host = endpoint_pattern(to);
    return grants_revoke(&live->now.grants, &host) &&
           egress_rule_on_destination(&network, to) != VERDICT_ALLOWED;
}

uint64_t live_network_version(const struct live_network *live) { return live->version; }

static bool allows_any_of(const struct document *effective, const struct host_pattern *host) {
    EACH (rule, &effective->lists[LIST_HOSTS].rules)
        if (host_pattern_meet(host, rule->host, &(struct host_pattern){0})) return true;
    return effective->settings[SETTING_ASK].value;
}

/* Sets `next`, and `wider` if need be. */
static bool prepare(struct live_network *live, const struct live_change *change, struct error *err) {
    struct rule rule = {0};
    struct grant grant = {0};
    ARENA_USE(&live->next.arena);
    live->next.grants =
        grants_unexpired(&live->now.grants, change->action == LIVE_EXPIRE ? clock_boot_milliseconds() : 0);
    if (change->action != LIVE_EXPIRE && !parse(change, &grant, &rule, err)) return false;
    if (change->action == LIVE_REVOKE && !allows_any_of(live->now.effective, rule.host))
        return error_set(err, 0, NOT_ON_ALLOWLIST "%s", rule.text);
    if (change->action != LIVE_EXPIRE && change->action != LIVE_ALLOW_ONCE)
        live->next.grants = grants_with(&live->next.grants, grant);
    if (live->next.grants.count > 2 * (size_t)MAX_LIVE_GRANTS)
        return error_set(err, 0, "this run has too many revocations; revoke a wildcard that covers some");
    if (!(live->next.effective = grants_apply(&live->launch.policy, &live->next.grants, err))) return false;
    if (change->action == LIVE_ALLOW && !check_not_revoked(live->next.effective, &rule, err)) return false;
    if (change->action == LIVE_EXPIRE || change->action == LIVE_REVOKE) return true;
    if (is_in(&live->widest.grants, &grant)) return planned_run_is_leased(live->widest.planned, err);
    arena_use(&live->wider.arena);
    return plan_wider(live, grant, &live->wider, err);
}

static void describe(const struct live_network *live, const struct planned_run *planned) {
    struct report *report = &live->run->report;
    report->spec = &planned->spec;
    report->candidate = &planned->candidate;
    report->plan = planned->candidate.plan;
    supervisor_set_plan(live->supervisor, &planned->candidate.plan);
    run_leases_follow_network(live->run);
}

static struct log_entry entry_of(const struct live_change *change, const char *subject, const char *detail) {
    return (struct log_entry){"change", "supervisor",    DOMAIN_EGRESS, action_words[change->action],
                              subject,  .detail = detail};
}

/* The entry that allows all of a host in spite of the end of its grant, or NULL. */
static const struct rule *entry_outlasting(const struct document *later, const char *host) {
    struct rule rule = {0};
    if (value_parse_entry(LIST_HOSTS, host, &rule) ||
        rules_covering(&later->lists[LIST_HOSTS_DENY].rules, ENTRY_HOST, &rule))
        return NULL;
    return rules_covering(&later->lists[LIST_HOSTS].rules, ENTRY_HOST, &rule);
}

static void record_expiry(const struct live_network *live, const struct live_change *change,
                          const char *host) {
    const struct rule *entry = entry_outlasting(live->next.effective, host);
    const char *rest = entry ? text_format(", but the entry %s still allows it", entry->text) : "";
    record_change(live->run, entry_of(change, host, text_format("its time is up%s", rest)));
}

/* A wider boundary is described before it holds, so that a kill never leaves a receipt that says less. */
static bool record(struct live_network *live, const struct live_change *change, struct error *err) {
    const char *span = change->action == LIVE_ALLOW_ONCE ? ", for one connection"
                       : change->seconds                 ? text_format(", for %u s", change->seconds)
                                                         : "";
    if (change->action == LIVE_EXPIRE) {
        EACH (grant, &live->now.grants)
            if (!is_in(&live->next.grants, grant)) record_expiry(live, change, grant->text);
        return true;
    }
    const struct log_entry entry =
        entry_of(change, change->subject, text_format("by %s%s", change->by, span));
    if (!live->wider.planned) return record_change(live->run, entry), true;
    describe(live, live->wider.planned);
    return record_widening(live->run, &live->wider.planned->policy, &entry, err);
}

static const struct rule *entry_outlasting_change(const struct live_network *live) {
    const struct live_change *change = live->queue;
    if (!change->seconds) return NULL;
    const grants *all = &live->next.grants, left = grants_unexpired(all, all->items[all->count - 1].until);
    const struct document *later = grants_apply(&live->launch.policy, &left, &(struct error){0});
    return later ? entry_outlasting(later, change->subject) : NULL;
}

static const char *note_on_change(const struct live_network *live) {
    const struct rule *entry = entry_outlasting_change(live);
    strings old = {0}, added = {0};
    if (entry)
        PUSH(&added, text_format("the entry %s still allows it after that time; aasm revoke takes it away",
                                 entry->text));
    if (!live->wider.planned) return strings_join(&added, "; ");
    EACH (gap, &live->widest.planned->spec.gaps) PUSH(&old, gap->text);
    EACH (gap, &live->wider.planned->spec.gaps)
        if (!strings_contain(&old, gap->text)) PUSH(&added, gap->text);
    return strings_join(&added, "; ");
}

static void adopt(struct live_network *live) {
    arena_free(&live->now.arena);
    live->now = live->next;
    live->version++;
    if (!live->wider.planned) return;
    arena_free(&live->widest.arena);
    live->widest = live->wider;
}

static void abandon(struct live_network *live) {
    if (live->wider.planned && live->run->report.spec == &live->wider.planned->spec) {
        describe(live, live->widest.planned);
        (void)!record_widening(live->run, &live->widest.planned->policy, NULL, &(struct error){0});
    }
    arena_free(&live->next.arena);
    arena_free(&live->wider.arena);
}

static void start_next(struct live_network *live);

/* A failure to narrow has left no network, so the narrower rules count as in force. */
static void finish(struct live_network *live, const struct error *failure, bool was_recorded) {
    ARENA_SCOPE;
    struct live_change *change = live->queue;
    const char *text = failure ? failure->text : note_on_change(live);
    bool narrows = change->action == LIVE_REVOKE || change->action == LIVE_EXPIRE;
    if (failure && was_recorded) {
        struct log_entry entry = entry_of(change, change->subject, text);
        entry.type = "failure";
        record_change(live->run, entry);
    }
    (!failure || (narrows && was_recorded) ? adopt : abandon)(live);
    live->next = (struct present){0};
    live->wider = (struct widest){0};
    live->queue = change->next;
    live->is_busy = false;
    change->on_done(change, failure, text);
    start_next(live);
}

static void on_changed(void *owner, const struct error *failure) { finish(owner, failure, true); }

static void make(struct live_network *live) {
    const struct planned_run *widest = live->wider.planned ? live->wider.planned : live->widest.planned;
    const struct network_spec wanted = network_of(live->next.effective);
    const int64_t expiry = grants_next_expiry(&live->next.grants);
    struct network_spec network = widest->spec.network;
    network.allowed = wanted.allowed;
    network.denied = wanted.denied;
    /* Lowering closes the host of an exclusive secret that is not brokered, and no rule of the policy says
     * so. */
    EACH (host, &live->launch.spec.network.denied) PUSH(&network.denied, *host);
    network.published = wanted.published;
    network.valid_until = expiry ? expiry + EXPIRY_GRACE_MILLISECONDS : 0;
    lapse_narrow_network(widest->spec.leases, clock_boot_milliseconds(), &network);
    services_change_network(supervisor_services(live->supervisor),
                            &(struct network_change){&widest->candidate.capabilities, &widest->candidate.plan,
                                                     &network, on_changed, live});
}

static void on_expired(struct live_change *change, bool has_failed, const char *text) {
    (void)has_failed, (void)text;
    ((struct live_network *)change->owner)->expiry_is_queued = false;
}

static void watch_expiry(void *owner) {
    struct live_network *live = owner;
    const int64_t expiry = grants_next_expiry(&live->now.grants), left = expiry - clock_boot_milliseconds();
    if (!expiry || live->expiry_is_queued) return;
    if (left > 0) {
        loop_after(supervisor_loop(live->supervisor), &live->timer,
                   left < EXPIRY_POLL_MILLISECONDS ? (int)left : EXPIRY_POLL_MILLISECONDS, watch_expiry,
                   live);
        return;
    }
    live->expiry_is_queued = true;
    live->expiry = (struct live_change){LIVE_EXPIRE, .on_done = on_expired, .owner = live};
    live_network_change(live, &live->expiry);
}

static void start_next(struct live_network *live) {
    if (live->is_starting) return;
    live->is_starting = true;
    while (live->queue && !live->is_busy) {
        ARENA_SCOPE;
        struct error err;
        live->is_busy = true;
        if (!prepare(live, live->queue, &err) || !record(live, live->queue, &err))
            finish(live, &err, false);
        else if (live->queue->action == LIVE_ALLOW_ONCE)
            finish(live, NULL, true);
        else
            make(live);
    }
    live->is_starting = false;
    loop_after(supervisor_loop(live->supervisor), &live->timer, 0, watch_expiry, live);
}

void live_network_change(struct live_network *live, struct live_change *change) {
    struct live_change **last = &live->queue;
    while (*last) last = &(*last)->next;
    change->next = NULL;
    *last = change;
    start_next(live);
}

void live_network_stop(struct live_network *live) {
    if (live) loop_cancel(&live->timer);
}
