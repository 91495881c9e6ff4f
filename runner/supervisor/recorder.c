#include "runner/supervisor/recorder.h"

/* Distinct denials of each mechanism, so that refused paths cannot displace refused calls. */
enum { MAX_DENIALS = 1024 };
enum { MAX_WARNINGS = 8 };

static const char *copy(const char *text) { return text ? text_slice(text, strlen(text)) : NULL; }

static void add_denial(struct recorder *recorder, const struct denial *denial) {
    size_t alike = 0;
    EACH (seen, &recorder->denials) {
        const struct denial *other = &seen->denial;
        if (!text_equal(other->source, denial->source)) continue;
        alike++;
        if (!text_equal(other->call, denial->call) || !text_equal(other->cause, denial->cause)) continue;
        if (denial->path && !text_equal(other->path, denial->path)) continue;
        seen->count++;
        return;
    }
    const bool is_listed = alike < MAX_DENIALS;
    recorder->rest.unlisted_denials += !is_listed;
    if (is_listed)
        PUSH(&recorder->denials,
             (struct counted_denial){{copy(denial->source), denial->domain, copy(denial->call),
                                      copy(denial->cause), copy(denial->path), copy(denial->token),
                                      copy(denial->rule), copy(denial->unprotect)},
                                     1});
}

static strings copy_all(const strings *texts) {
    strings kept = {0};
    EACH (text, texts) PUSH(&kept, copy(*text));
    return kept;
}

static struct held_summary copy_held(const struct held_summary *held) {
    return (struct held_summary){copy_all(&held->paths), copy_all(&held->changed), copy_all(&held->differing),
                                 copy(held->unknown), copy(held->problem)};
}

static struct kept_summary copy_kept(const struct kept_summary *summary) {
    return (struct kept_summary){copy(summary->directory),
                                 {copy_all(&summary->kept.first), summary->kept.count},
                                 {copy_all(&summary->lost.first), summary->lost.count},
                                 copy(summary->problem)};
}

static void add_warning(strings *warnings, const char *text) {
    if (warnings->count < MAX_WARNINGS && !strings_contain(warnings, text)) PUSH(warnings, copy(text));
}

static void add_shortfall(notes *shortfalls, const struct note *note) {
    EACH (seen, shortfalls)
        if (seen->domain == note->domain && text_equal(seen->text, note->text)) return;
    notes_add(shortfalls, note->domain, "%s", note->text);
}

static void add_egress(struct egress_log *log, size_t index, const struct egress_event *decision) {
    if (index < log->events.count)
        log->events.items[index] = *decision;
    else if (log->events.count < MAX_EGRESS_EVENTS)
        PUSH(&log->events, *decision);
}

static void add_proxy_failure(struct evidence *evidence, const char *how) {
    evidence->egress.breakdown = copy(how);
    notes_add(&evidence->shortfalls, DOMAIN_EGRESS,
              "aa-proxy %s during the run; from then on the job had no network, and nothing was recorded",
              how);
}

static void add_ceiling(struct recorder *recorder, enum control control, const char *how,
                        bool ended_the_run) {
    const char *name = control_info[control].name, *detail = text_format("%s was reached: %s", name, how);
    PUSH(&recorder->ceilings,
         (struct record){EVIDENCE_EXERCISED, DOMAIN_RESOURCE, CLAIM_DETECTED, .detail = detail});
    PUSH(&recorder->rest.resources.reached, (struct reached){control, detail});
    if (ended_the_run) recorder->rest.resources.ended_by = name;
}

static struct trace copy_trace(const struct trace *trace) {
    struct trace kept = *trace;
    kept.unavailable = copy(trace->unavailable);
    kept.events = (struct trace){0}.events;
    EACH (event, &trace->events) PUSH(&kept.events, *event);
    EACH (event, &kept.events) event->target = copy(event->target);
    return kept;
}

static void keep(struct recorder *recorder, const struct run_event *event) {
    ARENA_USE(NULL);
    struct evidence *rest = &recorder->rest;
    switch (event->kind) {
    case EVENT_VERIFIED:
        PUSH(&recorder->checks, (struct record){EVIDENCE_VERIFIED, event->note.domain, CLAIM_UNMEASURED,
                                                .detail = copy(event->note.text)});
        break;
    case EVENT_GUEST:
        rest->guest =
            (struct guest_facts){copy(event->guest.kernel_release), copy(event->guest.architecture)};
        break;
    case EVENT_SHORTFALL: add_shortfall(&rest->shortfalls, &event->note); break;
    case EVENT_DENIED: add_denial(recorder, &event->denial); break;
    case EVENT_HELD: rest->held = copy_held(event->held); break;
    case EVENT_KEPT: rest->kept = copy_kept(event->kept); break;
    case EVENT_WARNING: add_warning(&rest->warnings, event->text); break;
    case EVENT_EGRESS: add_egress(&rest->egress, event->egress.index, event->egress.decision); break;
    case EVENT_EGRESS_TOTALS: rest->egress.totals = event->totals; break;
    case EVENT_PROXY_FAILED: add_proxy_failure(rest, event->text); break;
    case EVENT_CEILING_REACHED:
        add_ceiling(recorder, event->ceiling.control, event->ceiling.how, event->ceiling.ended_the_run);
        break;
    case EVENT_CEILING_SUSPECTED: rest->resources.doubt = copy(event->text); break;
    case EVENT_USAGE:
        PUSH(&rest->resources.counters, (struct counter){copy(event->counter.name), event->counter.value});
        break;
    case EVENT_TRACE: rest->trace = copy_trace(event->trace); break;
    case EVENT_QUESTION:
    case EVENT_STOPPED:
    case EVENT_USED:
    case EVENT_EXITED: break;
    }
}

static struct record record_of_egress(const struct egress_event *event) {
    bool refusal = verdict_refuses(event->verdict);
    enum domain domain = event->subject == SUBJECT_NAME         ? DOMAIN_NAMES
                         : event->subject == SUBJECT_CREDENTIAL ? DOMAIN_CREDENTIAL
                                                                : DOMAIN_EGRESS;
    return (struct record){refusal ? EVIDENCE_DECISION : EVIDENCE_EXERCISED, domain,
                           refusal ? CLAIM_DENIED : CLAIM_OBSERVED, egress_event_text(event), .event = event};
}

static struct record record_of_denial(const struct counted_denial *counted) {
    const struct denial *denial = &counted->denial;
    const char *times = counted->count > 1 ? text_format(" %ju times", (uintmax_t)counted->count) : "";
    const char *what = denial->path ? text_format("%s %s", denial->call, denial->path) : denial->call;
    return (struct record){EVIDENCE_DECISION, denial->domain,
                           CLAIM_DENIED,      text_format("refused %s%s: %s", what, times, denial->cause),
                           .denial = denial,  .count = counted->count};
}

bool recorder_add(struct recorder *recorder, const struct run_event *event, struct record *news) {
    const size_t checks = recorder->checks.count, denials = recorder->denials.count,
                 egress = recorder->rest.egress.events.count;
    keep(recorder, event);
    if (recorder->checks.count > checks)
        *news = recorder->checks.items[checks];
    else if (recorder->denials.count > denials)
        *news = record_of_denial(&recorder->denials.items[denials]);
    else if (recorder->rest.egress.events.count > egress)
        *news = record_of_egress(&recorder->rest.egress.events.items[egress]);
    else
        return false;
    return true;
}

struct evidence recorder_evidence(const struct recorder *recorder, const struct plan *plan) {
    struct evidence evidence = recorder->rest;
    EACH (planned, &plan->controls) {
        const struct control_info *control = &control_info[planned->requirement->control];
        if (planned->outcome == OUTCOME_OBSERVED || planned->outcome == OUTCOME_ENFORCED)
            PUSH(&evidence.records, (struct record){EVIDENCE_INSTALLED, control->domain, CLAIM_UNMEASURED,
                                                    .detail = control->name});
    }
    EACH (record, &recorder->ceilings) PUSH(&evidence.records, *record);
    EACH (record, &recorder->checks) PUSH(&evidence.records, *record);
    EACH (event, &evidence.egress.events) PUSH(&evidence.records, record_of_egress(event));
    EACH (counted, &recorder->denials) PUSH(&evidence.records, record_of_denial(counted));
    return evidence;
}
