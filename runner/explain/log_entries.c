#include "runner/explain/log_entries.h"

#include "base/format/json_write.h"
#include "base/os/clock.h"
#include "base/path.h"
#include "policy/parse/load.h"
#include "runner/explain/policy_keys.h"
#include "runner/explain/relevance.h"

/* Limits on the shim's entries. Other sources have their own, so the shim cannot displace their entries. */
enum { MAX_DENIALS = 2000, MAX_ABSENT = 200, EXAMINING_MILLISECONDS = 1000 };

static log_entries reworded(log_entries all) {
    EACH (entry, &all) policy_keys_reword_entry(entry);
    return all;
}

static void add_plain(log_entries *all, const char *type, enum domain domain, const char *target,
                      const char *detail) {
    PUSH(all, (struct log_entry){type, "supervisor", domain, .target = target, .detail = detail});
}

static void add_unknown_decisions(log_entries *all, const char *what) {
    PUSH(all, (struct log_entry){"unseen", "supervisor", DOMAIN_EGRESS, .cause = CAUSE_UNKNOWN_DECISIONS,
                                 .detail = what});
}

static void add_unseen(log_entries *all, const struct report *report) {
    const struct spec *spec = report->spec;
    enum egress_mode egress_mode = report->candidate->capabilities.egress_mode;
    if (spec->invocation.trace != TRACE_OFF)
        add_plain(
            all, "unseen", DOMAIN_COUNT, NULL,
            "what static programs did, or those that make system calls themselves or lose LD_PRELOAD; the "
            "shim's records are self-reported, and the job can forge or silence them");
    add_plain(all, "unseen", DOMAIN_EGRESS, NULL,
              egress_mode == EGRESS_TRANSPARENT || egress_mode == EGRESS_MEDIATED
                  ? "UDP and ICMP, which the kernel refuses"
                  : "connections that neither the shim nor a proxy saw");
    if (report->other_proxy)
        add_unknown_decisions(all, text_format("what was refused by %s", report->other_proxy));
    if (spec->syscalls_allowed.count || spec->syscalls_denied.count)
        add_plain(all, "unseen", DOMAIN_SYSCALL, NULL, "calls that the policy's own syscalls lists refused");
}

log_entries log_entries_of_plan(const struct report *report) {
    const strings unprotected = spec_unprotected(&report->spec->files),
                  stores = spec_opened_stores(&report->spec->files);
    log_entries all = {0};
    EACH (planned, &report->plan.controls) {
        const struct requirement *requirement = planned->requirement;
        const struct control_info *control = &control_info[requirement->control];
        add_plain(&all, planned->reason ? "shortfall" : "control", control->domain, control->name,
                  planned->reason ? planned->detail : strings_join(&requirement->selectors, ", "));
    }
    EACH (path, &unprotected) add_plain(&all, "lifted", DOMAIN_WRITE, *path, "the job may change it");
    EACH (path, &stores)
        add_plain(&all, "lifted", DOMAIN_READ, *path, "the job may read this credential store");
    EACH (descriptor, &report->descriptors)
        add_plain(&all, "descriptor", DOMAIN_IPC, *descriptor, "the job was given it");
    if (report->spec->network.asks)
        add_plain(&all, "asks", DOMAIN_EGRESS, NULL, "the user is asked before a server is refused");
    EACH (note, &report->candidate->capabilities.limitations)
        add_plain(&all, "limitation", note->domain, NULL, note->text);
    add_unseen(&all, report);
    return reworded(all);
}

static void add_egress(log_entries *all, const struct explain_context *context, const struct record *record) {
    const struct egress_event *from = record->event;
    const char *type = verdict_refuses(from->verdict)     ? "denial"
                       : from->verdict == VERDICT_ALLOWED ? "access"
                                                          : "failure";
    const char *action = from->subject == SUBJECT_NAME         ? "resolve"
                         : from->subject == SUBJECT_PUBLISHED  ? "accept"
                         : from->subject == SUBJECT_CREDENTIAL ? "broker"
                         : from->subject == SUBJECT_REQUEST    ? "request"
                                                               : "connect";
    const char *grant = egress_event_grant(from);
    struct log_entry entry = {type,
                              "proxy",
                              record->domain,
                              action,
                              from->destination,
                              verdict_tokens[from->verdict],
                              record->detail,
                              .count = from->count,
                              .identity = text_format("%s\n%s", from->request, from->detail),
                              .probe = from->verdict == VERDICT_FAILED};
    if (grant) causes_offer_host(context, grant, &entry);
    if (*from->grant) entry.flag = egress_event_request_flag(from);
    PUSH(all, entry);
}

static struct log_entry entry_of_denial(const struct record *record) {
    const struct denial *denial = record->denial;
    if (!denial->path)
        return (struct log_entry){"denial",
                                  denial->source,
                                  record->domain,
                                  "syscall",
                                  .cause = "system_call",
                                  .detail = record->detail,
                                  .count = record->count,
                                  .identity = text_format("%s %s", denial->call, denial->cause),
                                  .probe = true};
    struct log_entry entry = {"denial",
                              denial->source,
                              record->domain,
                              denial->call,
                              denial->path,
                              denial->token,
                              denial->cause,
                              denial->rule,
                              .count = record->count,
                              .probe = record->domain == DOMAIN_READ};
    if (denial->unprotect) causes_offer_unprotect(denial->unprotect, &entry);
    return entry;
}

static void add_held(log_entries *all, const struct held_summary *held) {
    EACH (path, &held->changed)
        add_plain(all, "held", DOMAIN_WRITE, *path, "the job's version is held for review");
    EACH (path, &held->differing)
        add_plain(all, "held", DOMAIN_WRITE, *path, "HEAD or the index differs from the host's file");
}

/* The guard's own record of a refusal says more than the shim's. */
static bool guard_has_refused(const struct evidence *evidence, const char *path) {
    EACH (record, &evidence->records)
        if (record->denial && record->denial->path && text_equal(record->denial->path, path)) return true;
    return false;
}

static void add_record(log_entries *all, const struct explain_context *context, const struct record *record) {
    if (record->event)
        add_egress(all, context, record);
    else if (record->kind == EVIDENCE_DECISION)
        PUSH(all, entry_of_denial(record));
    else if (record->kind == EVIDENCE_VERIFIED)
        add_plain(all, "check", record->domain, NULL, record->detail);
}

log_entries log_entries_of_record(const struct explain_context *context, const struct record *record) {
    log_entries all = {0};
    add_record(&all, context, record);
    return reworded(all);
}

static void add_records(log_entries *all, const struct explain_context *context,
                        const struct evidence *evidence) {
    EACH (record, &evidence->records) add_record(all, context, record);
    add_held(all, &evidence->held);
    EACH (reached, &evidence->resources.reached)
        add_plain(all, "ceiling", DOMAIN_RESOURCE, control_info[reached->control].name, reached->detail);
    if (evidence->resources.doubt)
        add_plain(all, "ceiling", DOMAIN_RESOURCE, NULL, evidence->resources.doubt);
    EACH (note, &evidence->shortfalls) add_plain(all, "shortfall", note->domain, NULL, note->text);
    EACH (counter, &evidence->resources.counters)
        PUSH(all, (struct log_entry){"usage", "supervisor", DOMAIN_RESOURCE, .target = counter->name,
                                     .count = counter->value});
}

/* The program can forge the shim's records, so they never count as more than an observation. */
static void observe(struct evidence *evidence, unsigned *domains, enum domain domain) {
    if (!(*domains >> domain & 1))
        PUSH(&evidence->records, (struct record){EVIDENCE_EXERCISED, domain, CLAIM_OBSERVED,
                                                 .detail = "self-reported by the shim"});
    *domains |= 1U << domain;
}

/* A compiler stats each header and then opens it. If the policy did not fail the stat, the open need not be
 * examined either. */
static bool repeats_a_look(const struct trace_event *event, const struct trace_event *look) {
    return look && look->action == ACTION_LOOK && event->action == ACTION_READ &&
           event->errnum == look->errnum && text_equal(event->target, look->target);
}

/* The shim keeps a record for each spelling of a path. `indices` has the place in `all` of each entry so far.
 */
static bool add_to_earlier(log_entries *all, struct json_object *indices, const struct log_entry *entry) {
    struct json_object *index = all->count ? json_object_object_get(indices, log_entry_key(entry)) : NULL;
    if (index) all->items[json_object_get_uint64(index)].count += entry->count;
    return index;
}

/* Returns how many failures were left out by the limits on count and time. */
static uint64_t add_trace_events(log_entries *all, const struct explain_context *context,
                                 struct evidence *evidence, struct trace_quota *quota, int milliseconds) {
    uint64_t unexamined = 0;
    int64_t deadline = clock_milliseconds() + milliseconds;
    unsigned domains = 0;
    struct json_object *indices = json_object_new_object();
    const struct trace_event *unrelated = NULL; /* the last failure that was not the boundary's doing */
    EACH (event, &evidence->trace.events) {
        if (repeats_a_look(event, unrelated)) continue;
        /* The program chose these paths, and symlinks can make each take long to follow. */
        if (event->errnum && clock_milliseconds() > deadline) {
            unexamined++;
            continue;
        }
        struct log_entry entry = {"access",
                                  "shim",
                                  causes_domain(event->action),
                                  action_tokens[event->action],
                                  event->target,
                                  .count = event->count};
        if (!event->errnum && context->spec->invocation.trace != TRACE_ALL) continue;
        if (event->errnum && !causes_explain(context, event, &entry)) {
            unrelated = event;
            continue;
        }
        if (event->errnum && guard_has_refused(evidence, entry.target)) continue;
        if (add_to_earlier(all, indices, &entry)) continue;
        bool is_absent = text_equal(entry.type, "absent");
        if (is_absent ? quota->absent++ >= MAX_ABSENT : event->errnum && quota->denials++ >= MAX_DENIALS)
            continue;
        if (!is_absent) observe(evidence, &domains, entry.domain);
        json_set(indices, log_entry_key(&entry), json_object_new_uint64(all->count));
        PUSH(all, entry);
    }
    json_object_put(indices);
    return unexamined + (quota->denials > MAX_DENIALS ? quota->denials - MAX_DENIALS : 0);
}

static void add_lost(log_entries *all, const char *source, uint64_t count, const char *what) {
    if (count) PUSH(all, (struct log_entry){"lost", source, DOMAIN_COUNT, .detail = what, .count = count});
}

static void add_lost_decisions(log_entries *all, const struct evidence *evidence) {
    add_lost(all, "supervisor", evidence->unlisted_denials, "refused paths and system calls");
    add_lost(all, "proxy", evidence->egress.totals.unlisted_refusals, "refusals");
    add_lost(all, "proxy", evidence->egress.totals.unlisted_others, "other decisions");
}

static void add_lost_trace(log_entries *all, const struct trace *trace) {
    if (trace->unavailable)
        add_plain(all, "unseen", DOMAIN_COUNT, NULL,
                  text_format("any file access, since the shim has no records: %s", trace->unavailable));
    add_lost(all, "shim", trace->dropped[SECTION_FAILURES], "failed calls");
    add_lost(all, "shim", trace->dropped[SECTION_MISSES],
             "names not found in a granted directory, which matter only if they lead out of it");
    add_lost(all, "shim", trace->dropped[SECTION_SUCCESSES], "successful calls");
}

log_entries log_entries_so_far(const struct explain_context *context, struct evidence *evidence,
                               struct trace_quota *quota, int milliseconds) {
    log_entries all = {0};
    add_records(&all, context, evidence);
    add_trace_events(&all, context, evidence, quota, milliseconds);
    add_lost_decisions(&all, evidence);
    return reworded(all);
}

struct log_entry log_entry_of_end(const struct run_end *end) {
    const char *how = end->start.result != START_RUNNING ? "could not be executed"
                      : end->timed_out                   ? "ran out of time"
                      : end->exit.signal                 ? text_format("died of signal %d", end->exit.signal)
                                                         : text_format("exited %d", end->exit.code);
    return (struct log_entry){"end", "supervisor", DOMAIN_COUNT, .detail = how};
}

static void add_failed_start(log_entries *all, const struct explain_context *context,
                             const struct start *start) {
    const struct spec *spec = context->spec;
    const char *program = spec->invocation.argv.items[0];
    struct trace_event attempt = {ACTION_EXEC, start->error.errnum,
                                  strchr(program, '/') ? path_join(spec->workdir.path, program) : program, 1,
                                  0};
    struct log_entry entry;
    if (!causes_explain(context, &attempt, &entry)) return;
    entry.source = "supervisor";
    PUSH(all, entry);
}

log_entries log_entries_collect(const struct explain_context *context, const struct run_end *end,
                                struct evidence *evidence) {
    log_entries all = {0};
    add_records(&all, context, evidence);
    if (end->start.result != START_RUNNING) add_failed_start(&all, context, &end->start);
    evidence->trace.dropped[SECTION_FAILURES] +=
        add_trace_events(&all, context, evidence, &(struct trace_quota){0}, EXAMINING_MILLISECONDS);
    EACH (entry, &all)
        entry->routine = run_end_is_failure(end) && text_equal(entry->type, "denial") &&
                         denial_is_routine(context->spec, &all, entry);
    add_lost_trace(&all, &evidence->trace);
    add_lost_decisions(&all, evidence);
    return reworded(all);
}

const char *log_entry_key(const struct log_entry *entry) {
    const char *const parts[] = {
        entry->type,   entry->source, domain_tokens[entry->domain],
        entry->action, entry->cause,  entry->identity ? entry->identity : entry->detail,
        entry->target};
    struct buffer key = {0};
    for (size_t i = 0; i < COUNT(parts); i++) buffer_printf(&key, "%s\n", parts[i] ? parts[i] : "");
    return key.data;
}

const char *log_entry_subject(const struct log_entry *entry) {
    bool socket = entry->action && text_equal(entry->action, "connect_unix");
    return text_format("%s %s",
                       socket          ? "connect"
                       : entry->action ? entry->action
                                       : "",
                       entry->target ? entry->target : "");
}

const char *log_entry_text(const struct log_entry *entry) {
    bool is_whole = text_equal(entry->source, "proxy") || text_equal(entry->source, "seccomp");
    const char *text =
        is_whole ? entry->detail : text_format("denied: %s: %s", log_entry_subject(entry), entry->detail);
    if (policy_keys_in_use() && entry->key)
        return text_format("%s; to allow it, %s", text, policy_keys_advice(entry->key, entry->grant));
    const char *profile =
        entry->key == list_info[LIST_HOSTS].key ? load_profile_for_host(entry->grant) : NULL;
    if (profile) text = text_format("%s (--profile %s has it)", text, profile);
    if (entry->flag) return text_format("%s; to allow it: %s", text, entry->flag);
    return entry->rule ? text_format("%s; no flag gets past %s", text, entry->rule) : text;
}
