#include "runner/explain/log_entries.h"

#include "base/os/clock.h"
#include "base/path.h"

/* Of the shim's. The other sources have bounds of their own, so nothing of theirs is ever pushed out. */
enum { MAX_DENIALS = 2000, MAX_ABSENT = 200, EXAMINING_MILLISECONDS = 1000 };

static void add_plain(events *all, const char *type, enum domain domain, const char *target,
                      const char *detail) {
    PUSH(all, (struct event){type, "supervisor", domain, .target = target, .detail = detail});
}

events events_of_plan(const struct report *report) {
    events all = {0};
    EACH (planned, &report->plan.controls) {
        const struct requirement *requirement = planned->requirement;
        const struct control_info *control = &control_info[requirement->control];
        add_plain(&all, planned->reason ? "shortfall" : "control", control->domain, control->name,
                  planned->reason ? planned->detail : strings_join(&requirement->selectors, ", "));
    }
    EACH (note, &report->candidate->capabilities.limitations)
        add_plain(&all, "limitation", note->domain, NULL, note->text);
    return all;
}

static void add_egress(events *all, const struct inquiry *inquiry, const struct record *record) {
    const struct egress_event *from = record->event;
    const char *type = ruling_refuses(from->ruling)     ? "denial"
                       : from->ruling == RULING_ALLOWED ? "access"
                                                        : "failure";
    const char *action = from->subject == SUBJECT_NAME         ? "resolve"
                         : from->subject == SUBJECT_PUBLISHED  ? "accept"
                         : from->subject == SUBJECT_CREDENTIAL ? "broker"
                                                               : "connect";
    const char *grant = egress_event_grant(from);
    struct event event = {type,
                          "proxy",
                          record->domain,
                          action,
                          from->destination,
                          ruling_tokens[from->ruling],
                          record->detail,
                          .count = from->count,
                          .probe = from->ruling == RULING_FAILED};
    if (grant) causes_offer(inquiry, LIST_HOSTS, grant, &event);
    PUSH(all, event);
}

static void add_records(events *all, const struct inquiry *inquiry, const struct evidence *evidence) {
    EACH (record, &evidence->records) {
        if (record->event)
            add_egress(all, inquiry, record);
        else if (record->kind == EVIDENCE_DECISION)
            PUSH(all, (struct event){"denial", "seccomp", record->domain, "syscall", .cause = "system_call",
                                     .detail = record->detail, .probe = true});
        else if (record->kind == EVIDENCE_VERIFIED)
            add_plain(all, "check", record->domain, NULL, record->detail);
    }
    EACH (reached, &evidence->resources.reached)
        add_plain(all, "ceiling", DOMAIN_RESOURCE, control_info[reached->control].name, reached->detail);
    if (evidence->resources.doubt)
        add_plain(all, "ceiling", DOMAIN_RESOURCE, NULL, evidence->resources.doubt);
    EACH (note, &evidence->shortfalls) add_plain(all, "shortfall", note->domain, NULL, note->text);
    EACH (figure, &evidence->resources.figures)
        PUSH(all, (struct event){"usage", "supervisor", DOMAIN_RESOURCE, .target = figure->name,
                                 .count = figure->value});
}

/* Whatever it says, it is the tree's own word, so it is never more than an observation. */
static void observe(struct evidence *evidence, unsigned *domains, enum domain domain) {
    if (!(*domains >> domain & 1))
        PUSH(&evidence->records,
             (struct record){EVIDENCE_EXERCISED, domain, CLAIM_OBSERVED, "self-reported by the shim", NULL});
    *domains |= 1U << domain;
}

/* A compiler looks at each header's name, and then opens it. A look is judged at least as readily as a read.
 */
static bool repeats_a_look(const struct sighting *sighting, const struct sighting *look) {
    return look && look->action == ACTION_LOOK && sighting->action == ACTION_READ &&
           sighting->errnum == look->errnum && text_equal(sighting->target, look->target);
}

/* Returns how many failures found no room, or no time. */
static uint64_t add_sightings(events *all, const struct inquiry *inquiry, struct evidence *evidence) {
    uint64_t denials = 0, absent = 0, unexamined = 0;
    int64_t deadline = clock_milliseconds() + EXAMINING_MILLISECONDS;
    unsigned domains = 0;
    const struct sighting *unrelated = NULL; /* the last failure that was not the boundary's doing */
    EACH (sighting, &evidence->trace.sightings) {
        if (repeats_a_look(sighting, unrelated)) continue;
        /* The tree chose these paths, and symlinks can make each take long to follow. */
        if (sighting->errnum && clock_milliseconds() > deadline) {
            unexamined++;
            continue;
        }
        struct event event = {"access",
                              "shim",
                              causes_domain(sighting->action),
                              action_tokens[sighting->action],
                              sighting->target,
                              .count = sighting->count};
        if (!sighting->errnum && inquiry->spec->invocation.trace != TRACE_ALL) continue;
        if (sighting->errnum && !causes_explain(inquiry, sighting, &event)) {
            unrelated = sighting;
            continue;
        }
        bool is_absent = text_equal(event.type, "absent");
        if (is_absent ? absent++ >= MAX_ABSENT : sighting->errnum && denials++ >= MAX_DENIALS) continue;
        if (!is_absent) observe(evidence, &domains, event.domain);
        PUSH(all, event);
    }
    return unexamined + (denials > MAX_DENIALS ? denials - MAX_DENIALS : 0);
}

static void add_lost(events *all, const char *source, uint64_t count, const char *what) {
    if (count) PUSH(all, (struct event){"lost", source, DOMAIN_COUNT, .detail = what, .count = count});
}

static void add_unseen(events *all, const struct report *report, const struct evidence *evidence) {
    const struct trace *trace = &evidence->trace;
    const struct spec *spec = report->spec;
    enum way_out way = report->candidate->capabilities.way_out;
    add_plain(
        all, "unseen", DOMAIN_COUNT, NULL,
        trace->blind
            ? text_format("any file access, since the shim has no records: %s", trace->blind)
            : "what static programs did, or those that make system calls themselves or lose LD_PRELOAD; the "
              "shim's records are self-reported, and the tree can forge or silence them");
    add_plain(all, "unseen", DOMAIN_EGRESS, NULL,
              way == WAY_TRANSPARENT || way == WAY_MEDIATED
                  ? "UDP and ICMP, which the kernel refuses"
                  : "connections that neither the shim nor a proxy saw");
    if (spec->syscalls_allowed.count || spec->syscalls_denied.count)
        add_plain(all, "unseen", DOMAIN_SYSCALL, NULL, "calls that the policy's own syscalls lists refused");
    add_lost(all, "shim", trace->dropped[SECTION_FAILURES], "failed calls");
    add_lost(all, "shim", trace->dropped[SECTION_MISSES],
             "names not found in a granted directory, which matter only if they lead out of it");
    add_lost(all, "shim", trace->dropped[SECTION_SUCCESSES], "successful calls");
    add_lost(all, "proxy", evidence->egress.totals.unlisted_refusals, "refusals");
    add_lost(all, "proxy", evidence->egress.totals.unlisted_others, "other decisions");
}

static void add_failed_start(events *all, const struct inquiry *inquiry, const struct start *start) {
    const struct spec *spec = inquiry->spec;
    const char *program = spec->invocation.argv.items[0];
    struct sighting attempt = {ACTION_EXEC, start->error.errnum,
                               strchr(program, '/') ? path_join(spec->workdir.path, program) : program, 1, 0};
    struct event event;
    if (!causes_explain(inquiry, &attempt, &event)) return;
    event.source = "supervisor";
    PUSH(all, event);
}

events events_collect(const struct inquiry *inquiry, const struct report *report, const struct run_end *end,
                      struct evidence *evidence) {
    events all = {0};
    add_records(&all, inquiry, evidence);
    if (end->start.result != START_RUNNING) add_failed_start(&all, inquiry, &end->start);
    evidence->trace.dropped[SECTION_FAILURES] += add_sightings(&all, inquiry, evidence);
    add_unseen(&all, report, evidence);
    return all;
}

const char *event_subject(const struct event *event) {
    bool socket = event->action && text_equal(event->action, "connect_unix");
    return text_format("%s %s",
                       socket          ? "connect"
                       : event->action ? event->action
                                       : "",
                       event->target ? event->target : "");
}

const char *event_text(const struct event *event) {
    bool is_whole = text_equal(event->source, "proxy") || text_equal(event->source, "seccomp");
    const char *text =
        is_whole ? event->detail : text_format("denied: %s: %s", event_subject(event), event->detail);
    if (event->flag) return text_format("%s; to allow it: %s", text, event->flag);
    return event->rule ? text_format("%s; no flag gets past %s", text, event->rule) : text;
}
