#include "runner/report/report.h"

#include "backends/common/ceilings.h"
#include "policy/leases/lease.h"

enum launch_posture report_posture(const struct report *report) {
    bool fell_short = report->evidence && report->evidence->shortfalls.count;
    return report->plan.posture == LAUNCH_READY && fell_short ? LAUNCH_DEGRADED : report->plan.posture;
}

strings report_reasons(const struct report *report) {
    strings reasons = {0};
    EACH (refusal, &report->plan.refusals) PUSH(&reasons, refusal->detail);
    if (reasons.count) return reasons;
    EACH (planned, &report->plan.controls)
        if (planned->reason) PUSH(&reasons, planned->detail);
    if (report->evidence)
        EACH (shortfall, &report->evidence->shortfalls) PUSH(&reasons, shortfall->text);
    if (report->plan.posture == LAUNCH_NO_BOUNDARY)
        PUSH(&reasons, "--isolation none: the program runs unconfined");
    return reasons;
}

/* The variables that hold a placeholder. */
static strings report_brokered(const struct report *report) {
    bool brokers = report->plan.posture != LAUNCH_REFUSED && plan_enforces(&report->plan, CONTROL_BROKERED);
    return brokers ? report->spec->brokered : (strings){0};
}

struct assessment report_domain(const struct report *report, enum domain domain) {
    bool experimental = report->candidate && !report->candidate->capabilities.provenance.conformant;
    return assess(report->spec, &report->plan, report->evidence, experimental, domain);
}

/* Entries under one key prefix. */
struct section {
    report_entries *entries;
    const char *prefix;
};

static struct section within(struct section outer, const char *name) {
    return (struct section){outer.entries, text_format("%s%s.", outer.prefix, name)};
}

static struct section element(struct section outer, const char *name, size_t index) {
    return within(outer, text_format("%s.%zu", name, index));
}

static void put_typed(struct section section, const char *key, const char *value, enum value_type type) {
    PUSH(section.entries,
         (struct report_entry){text_format("%s%s", section.prefix, key), value ? value : "", type});
}

static void put(struct section section, const char *key, const char *value) {
    put_typed(section, key, value, VALUE_TEXT);
}

static void put_count(struct section section, const char *key, size_t count) {
    put_typed(section, key, text_format("%zu", count), VALUE_NUMBER);
}

static void put_bool(struct section section, const char *key, bool value) {
    put_typed(section, key, value ? "true" : "false", VALUE_BOOL);
}

static void put_list(struct section section, const char *key, const strings *list) {
    put_count(section, text_format("%s_count", key), list->count);
    for (size_t i = 0; i < list->count; i++) put(section, text_format("%s.%zu", key, i), list->items[i]);
}

static void put_launch(struct section top, const struct report *report) {
    const struct invocation *invocation = &report->spec->invocation;
    enum launch_posture posture = report_posture(report);
    strings reasons = report_reasons(report);
    put(top, "schema", "aasm.isolation.report/1");
    put(top, "stage", report->evidence ? "post_run" : "pre_launch");
    put(top, "posture", launch_posture_tokens[posture]);
    put(top, "posture_detail", strings_join(&reasons, "; "));
    put_bool(top, "least_authority",
             (posture == LAUNCH_READY || posture == LAUNCH_DEGRADED) && !report->ambient.count);
    put(top, "agent_id", invocation->identity.agent_id);
    put(top, "team_id", invocation->identity.team_id);
    put_count(top, "lineage_depth", invocation->identity.root_agent != NULL);
    put(top, "session_id", invocation->identity.session_id);
    put(top, "trace_id", invocation->identity.trace_id);
    put(top, "target_program", invocation->argv.items[0]);
    put_count(top, "target_arg_count", invocation->argv.count - 1);
}

static void put_candidate(struct section section, const struct candidate *candidate) {
    strings details = {0}, domains = {0};
    EACH (refusal, &candidate->plan.refusals) {
        PUSH(&details, refusal->detail);
        if (refusal->domain != DOMAIN_COUNT && !strings_contain(&domains, domain_tokens[refusal->domain]))
            PUSH(&domains, domain_tokens[refusal->domain]);
    }
    put(section, "id", candidate->backend->id);
    put(section, "verdict", selection_result_tokens[candidate->result]);
    put(section, "detail", strings_join(&details, "; "));
    put_list(section, "unmet_domain", &domains);
}

static void put_backend(struct section top, const struct report *report) {
    const struct selection *selection = &report->selection;
    put_bool(top, "backend_selected", selection->chosen);
    if (selection->chosen) {
        const struct provenance *provenance = &selection->chosen->capabilities.provenance;
        put(top, "backend_id", selection->chosen->backend->id);
        put(top, "backend_version", provenance->version);
        put(top, "backend_source", provenance->source);
        put(top, "backend_license", provenance->license);
        put_bool(top, "backend_modified", provenance->modified);
    }
    put(top, "backend_unavailable", report->candidate ? report->candidate->capabilities.unavailable : NULL);
    if (!selection->considered.count) return;
    struct section walk = within(top, "backend_selection");
    put(top, "backend_selection_mode", report->selection_mode);
    put_count(walk, "considered_count", selection->considered.count);
    for (size_t i = 0; i < selection->considered.count; i++)
        put_candidate(element(walk, "considered", i), selection->considered.items[i]);
}

static const char *describe_requirement(const struct requirement *requirement) {
    const char *scope = "whole_domain", *selectors = strings_join(&requirement->selectors, ", ");
    if (requirement->scope == SCOPE_LIMIT) scope = text_format("limits: %s", selectors);
    if (requirement->scope == SCOPE_SELECTORS)
        scope = text_format("selectors[%zu]: %s", requirement->selectors.count, selectors);
    return text_format("intent=%s, posture=%s, descendants=%s, scope=%s", intent_tokens[requirement->intent],
                       posture_tokens[requirement->posture], descendants_tokens[requirement->descendants],
                       scope);
}

static void put_domain(struct section section, const struct report *report, enum domain domain) {
    const struct spec *spec = report->spec;
    struct assessment assessment = report_domain(report, domain);
    strings requirements = {0}, gaps = {0};
    EACH (requirement, &spec->requirements)
        if (control_info[requirement->control].domain == domain)
            PUSH(&requirements, describe_requirement(requirement));
    EACH (gap, &spec->gaps)
        if (gap->domain == domain) PUSH(&gaps, gap->text);
    bool by_default = requirements.count && spec->requested[domain] != REQUEST_STATED;
    put(section, "requested", request_tokens[spec->requested[domain]]);
    put(section, "requested_detail",
        text_format("%s%s", by_default ? "by default: " : "", strings_join(&requirements, "; ")));
    put(section, "state", control_state_tokens[assessment.state]);
    put(section, "state_detail", assessment.detail);
    put(section, "claim", claim_tokens[assessment.claim]);
    put(section, "evidence", basis_tokens[assessment.basis]);
    put_list(section, "policy_gap", &gaps);
}

static void put_refusals(struct section top, const struct plan *plan) {
    put_count(top, "refusal_count", plan->refusals.count);
    for (size_t i = 0; i < plan->refusals.count; i++) {
        const struct refusal *refusal = &plan->refusals.items[i];
        struct section section = element(top, "refusal", i);
        put(section, "domain", domain_tokens[refusal->domain]);
        put(section, "reason", reason_tokens[refusal->reason]);
        put(section, "detail", refusal->detail);
    }
}

static void put_authority(struct section top, const struct report *report) {
    struct section credential = within(top, "credential"), descriptors = within(top, "descriptors");
    bool confined = report->selection.chosen && report->plan.posture != LAUNCH_REFUSED;
    strings brokered = report_brokered(report), removed = {0};
    EACH (name, &report->spec->removed)
        if (!strings_contain(&brokered, *name)) PUSH(&removed, *name);
    put_list(credential, "removed", &removed);
    put_list(credential, "delegated", &report->spec->delegated);
    put_list(credential, "ambient_unremoved", &report->ambient);
    size_t contradictions = 0;
    EACH (name, &report->spec->delegated) contradictions += strings_contain(&report->spec->removed, *name);
    put_count(credential, "contradiction_count", contradictions);
    put_bool(top, "descriptors_present", confined);
    if (!confined) return;
    /* A launch closes descriptors by range, and refuses if it cannot, so none can be missed. */
    put_bool(descriptors, "enumeration_complete", true);
    put_count(descriptors, "residual_count", 0);
    put_bool(descriptors, "asserts_clean_boundary", !report->descriptors.count);
}

static void put_notes(struct section top, const char *key, const notes *list) {
    put_count(top, text_format("%s_count", key), list->count);
    for (size_t i = 0; i < list->count; i++) {
        put(element(top, key, i), "domain", domain_tokens[list->items[i].domain]);
        put(element(top, key, i), "detail", list->items[i].text);
    }
}

static void put_network(struct section section, const struct report *report) {
    static const struct egress_log none;
    const struct egress_log *log = report->evidence ? &report->evidence->egress : &none;
    const struct candidate *chosen = report->selection.chosen;
    bool unconfined = report->plan.posture == LAUNCH_NO_BOUNDARY;
    put(section, "mode",
        egress_mode_tokens[unconfined ? EGRESS_SHARED
                           : chosen   ? chosen->capabilities.egress_mode
                                      : EGRESS_CLOSED]);
    put_count(section, "connections", log->totals.connections);
    put_count(section, "bytes_sent", log->totals.bytes_sent);
    put_count(section, "bytes_received", log->totals.bytes_received);
    put_count(section, "unlisted_refusals", log->totals.unlisted_refusals);
    put_count(section, "unlisted_others", log->totals.unlisted_others);
    put_count(section, "event_count", log->events.count);
    for (size_t i = 0; i < log->events.count; i++) {
        const struct egress_event *event = &log->events.items[i];
        struct section entry = element(section, "event", i);
        put(entry, "subject", subject_tokens[event->subject]);
        put(entry, "destination", event->destination);
        put(entry, "request", event->request);
        put(entry, "verdict", egress_event_outcome(event));
        put(entry, "rule", verdict_tokens[event->verdict]);
        put(entry, "detail", event->detail);
        put_count(entry, "times", event->count);
    }
}

static void put_resources(struct section section, const struct report *report) {
    static const struct resource_evidence none;
    const struct resource_evidence *found = report->evidence ? &report->evidence->resources : &none;
    const struct candidate *chosen = report->selection.chosen;
    const struct cgroup_root *root =
        chosen ? ceilings_of(&report->plan, chosen->capabilities.cgroup).root : NULL;
    put(section, "cgroup", cgroup_source_tokens[root ? root->source : CGROUP_NONE]);
    put(section, "ended_by", found->ended_by);
    put_count(section, "reached_count", found->reached.count);
    for (size_t i = 0; i < found->reached.count; i++) {
        put(element(section, "reached", i), "ceiling", control_info[found->reached.items[i].control].name);
        put(element(section, "reached", i), "detail", found->reached.items[i].detail);
    }
    EACH (counter, &found->counters) put_count(section, counter->name, counter->value);
}

static void put_trace(struct section section, const struct trace *trace) {
    put_count(section, "processes", trace->processes);
    put_count(section, "dropped",
              trace->dropped[SECTION_FAILURES] + trace->dropped[SECTION_MISSES] +
                  trace->dropped[SECTION_SUCCESSES]);
    put(section, "unseen", trace->unavailable);
}

static void put_kept(struct section section, const struct kept_summary *summary) {
    put(section, "directory", summary->directory);
    put_count(section, "files", summary->kept.count);
    put_list(section, "path", &summary->kept.first);
    put_count(section, "lost_files", summary->lost.count);
    put_list(section, "lost_path", &summary->lost.first);
    put(section, "problem", summary->problem);
}

static void put_transaction(struct section section, const struct report *report) {
    const struct transaction_spec *asked = &report->spec->files.recording.transaction;
    const struct transaction_outcome *outcome = &report->transaction;
    strings uncovered = {0};
    if (!report->spec->files.recording.stage) return;
    for (const char *const *token = not_transactional_tokens; *token; token++) PUSH(&uncovered, *token);
    put(section, "id", report->spec->invocation.identity.session_id);
    put_bool(section, "committed", outcome->committed);
    put(section, "base_digest", outcome->base_digest);
    put(section, "result_digest", outcome->committed ? outcome->result_digest : "none");
    if (outcome->refusal) put(section, "refusal", transaction_refusal_tokens[outcome->refusal]);
    put_count(section, "added", outcome->added);
    put_count(section, "modified", outcome->modified);
    put_count(section, "deleted", outcome->deleted);
    put_count(section, "surface_entries", outcome->staged);
    put_count(section, "surface_excluded", asked->excluded.count);
    put_count(section, "protected_selectors", asked->protected.count);
    put_bool(section, "approval_presented", asked->approved);
    put(section, "not_transactional", strings_join(&uncovered, ","));
}

report_entries report_transaction(const struct report *report) {
    report_entries entries = {0};
    put_transaction((struct section){&entries, "workspace_tx."}, report);
    return entries;
}

static void put_lease(struct section section, const struct report *report, const struct lease *lease) {
    const struct leases *leases = report->spec->leases;
    const struct leased_domain *leased = &leases->domains[lease->domain];
    put(section, "id", lease->id);
    put(section, "domain", domain_tokens[lease->domain]);
    put(section, "scope", lease_scope_text(lease));
    put(section, "origin", origin_text(&lease->origin));
    put(section, "issuer", lease->issuer);
    put_count(section, "not_before_unix_secs", (size_t)leases->issued_at);
    put_count(section, "expires_at_unix_secs", (size_t)leases_expiry(leases, lease->domain));
    put(section, "on_lapse", report->selection.chosen ? lapse_effect_tokens[leased->effect] : NULL);
    put_bool(section, "lapsed", leased->has_lapsed);
}

static const char *authority_over(const struct leases *leases, enum domain domain) {
    if (!leases) return "compatibility_residual";
    return leases->domains[domain].shortest ? "leased" : "denied";
}

static void put_leases(struct section section, const struct report *report) {
    const struct leases *leases = report->spec->leases;
    put(section, "refusal", report->lease_refusal);
    put(section, "delegation", "unsupported");
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
        put(within(section, "domain"), domain_tokens[domain], authority_over(leases, domain));
    put_count(section, "lease_count", leases ? leases->items.count : 0);
    for (size_t i = 0; leases && i < leases->items.count; i++)
        put_lease(element(section, "lease", i), report, leases->items.items[i]);
}

static void put_boundary(struct section section, const struct report *report) {
    const struct candidate *chosen = report->selection.chosen;
    const struct guest_facts guest = report->evidence ? report->evidence->guest : (struct guest_facts){0};
    put(section, "class", chosen ? boundary_tokens[chosen->capabilities.boundary] : NULL);
    put(section, "accelerator", chosen ? capabilities_fact(&chosen->capabilities, "accelerator") : NULL);
    put(section, "guest_kernel_release", guest.kernel_release);
    put(section, "guest_arch", guest.architecture);
}

/* These follow the keys that Agent Assembly defines, which keep their order. */
static void put_additions(struct section top, const struct report *report) {
    const notes none = {0};
    notes decisions = {0};
    if (report->evidence)
        EACH (record, &report->evidence->records)
            if (record->kind == EVIDENCE_DECISION)
                notes_add(&decisions, record->domain, "%s", record->detail);
    put_list(within(top, "policy"), "source", &report->sources);
    strings brokered = report_brokered(report);
    put_list(within(top, "credential"), "brokered", &brokered);
    put_list(within(top, "descriptors"), "delegated", &report->descriptors);
    put_notes(top, "limitation",
              report->selection.chosen ? &report->selection.chosen->capabilities.limitations : &none);
    put_notes(top, "shortfall", report->evidence ? &report->evidence->shortfalls : &none);
    put_notes(top, "decision", &decisions);
    put_boundary(within(top, "boundary"), report);
    put_network(within(top, "network"), report);
    put_resources(within(top, "resource"), report);
    put_leases(within(top, "authority"), report);
    if (report->evidence) put_trace(within(top, "trace"), &report->evidence->trace);
    if (report->evidence) put_kept(within(top, "kept"), &report->evidence->kept);
    put_transaction(within(top, "workspace_tx"), report);
    put(top, "receipt", report->receipt);
}

report_entries report_list(const struct report *report) {
    report_entries entries = {0};
    struct section top = {&entries, ""};
    put_launch(top, report);
    put_backend(top, report);
    put_count(top, "requested_requirement_count", report->spec->requirements.count);
    put_count(top, "domain_count", DOMAIN_COUNT);
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
        put_domain(within(within(top, "domain"), domain_tokens[domain]), report, domain);
    put_refusals(top, &report->plan);
    put_authority(top, report);
    put_list(within(top, "policy"), "unmapped", &report->spec->unmapped);
    put_additions(top, report);
    return entries;
}
