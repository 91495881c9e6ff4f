#include "runner/receipts/inspect.h"

#include "runner/explain/log_entry.h"

static const char *shown(struct json_object *from, const char *path) {
    const char *text = tagged_text_at(from, path);
    return text ? text_printable(text) : "-";
}

static const char *with_detail(const char *state, const char *detail) {
    return detail ? text_format("%s (%s)", state, text_printable(detail)) : state;
}

const char *inspect_verdicts(const struct verification *verification) {
    struct buffer out = {0};
    buffer_printf(&out, "seal: %s\ndefects:%s\n", with_detail(verification->seal, verification->seal_detail),
                  verification->defects.count ? "" : " none");
    EACH (defect, &verification->defects) buffer_printf(&out, "  %s\n", text_printable(*defect));
    buffer_printf(&out, "event log: %s\n", with_detail(verification->log_state, verification->log_detail));
    return buffer_text(&out);
}

static void add_domains(struct buffer *out, struct json_object *domains) {
    static const char row[] = "%-22s %-13s %-24s %-25s %s\n";
    buffer_printf(out, row, "DOMAIN", "STATE", "CLAIM", "EVIDENCE", "VERIFIED");
    EACH_JSON (entry, domains)
        buffer_printf(out, row, shown(entry, "domain"), shown(entry, "state"), shown(entry, "claim"),
                      shown(entry, "evidence_basis"),
                      json_object_get_boolean(json_at(entry, "independently_verified")) ? "yes" : "no");
}

static void add_host(struct buffer *out, struct json_object *facts) {
    buffer_printf(out, "\nHost:\n");
    EACH_JSON (fact, facts)
        if (json_at(fact, "value"))
            buffer_printf(out, "  %-18s %s (%s)\n", shown(fact, "name"), shown(fact, "value"),
                          shown(fact, "basis.kind"));
}

static void add_workspace(struct buffer *out, struct json_object *workspace) {
    static const char *const counts[] = {"added", "modified", "deleted"}, *const digests[] = {"base_digest",
                                                                                              "result_digest",
                                                                                              "diff_digest"};
    struct json_object *listed = json_at(workspace, "not_transactional");
    bool committed = json_object_get_boolean(json_at(workspace, "committed"));
    strings uncovered = {0};
    if (!workspace) return;
    buffer_printf(
        out, "\nTransaction: %s\n",
        with_detail(committed ? "committed" : "not committed", tagged_text_at(workspace, "refusal_kind")));
    for (size_t i = 0; committed && i < COUNT(counts); i++)
        buffer_printf(
            out, "  %-18s %ju\n", counts[i],
            (uintmax_t)json_object_get_uint64(json_at(workspace, text_format("%s_count", counts[i]))));
    for (size_t i = 0; committed && i < COUNT(digests); i++)
        buffer_printf(out, "  %-18s %s\n", digests[i], shown(workspace, digests[i]));
    EACH_JSON (entry, listed) PUSH(&uncovered, shown(entry, ""));
    buffer_printf(out, "  %-18s %s\n", "not_transactional", strings_join(&uncovered, ", "));
}

static void add_events(struct buffer *out, struct json_object *events, const char *type,
                       const char *heading) {
    EACH_JSON (event, events) {
        if (!json_is(event, "type", type)) continue;
        const char *detail = json_at(event, "withheld") ? "(withheld)" : shown(event, "detail");
        if (json_at(event, "count"))
            detail = text_format("%ju", (uintmax_t)json_object_get_uint64(json_at(event, "count")));
        if (heading) buffer_printf(out, "\n%s:\n", heading);
        heading = NULL;
        if (text_equal(type, "change")) detail = text_format("%s: %s", shown(event, "action"), detail);
        buffer_printf(out, "  %-24s %s\n", shown(event, json_at(event, "target") ? "target" : "domain"),
                      *detail ? detail : "nothing is granted");
    }
}

static void add_counts(struct buffer *out, struct json_object *events) {
    size_t denials = 0, accesses = 0;
    const char *unknown = NULL;
    EACH_JSON (event, events) {
        if (json_is(event, "cause", CAUSE_UNKNOWN_DECISIONS)) unknown = shown(event, "detail");
        denials += json_is(event, "type", "denial");
        accesses += json_is(event, "type", "access");
    }
    buffer_printf(
        out,
        "\nDistinct denials: %zu, which aasm explain lists. Distinct accesses: %zu, which --json lists.\n",
        denials, accesses);
    if (unknown) buffer_printf(out, "Unknown, and not counted: %s.\n", unknown);
}

const char *inspect_text(const struct verification *verification, struct json_object *events) {
    static const char *const sections[][2] = {
        {"control", "Controls at the launch"}, {"lifted", "Protections lifted"},
        {"change", "Changes while it ran"},    {"check", "Checked from outside"},
        {"shortfall", "Shortfalls"},           {"limitation", "Limitations"},
        {"ceiling", "Ceilings reached"},       {"usage", "Usage"}};
    struct json_object *body = json_at(verification->receipt, "body");
    time_t start = json_object_get_int64(json_at(body, "execution.started_at_unix_secs")),
           end = json_object_get_int64(json_at(body, "execution.ended_at_unix_secs"));
    struct buffer out = {0};
    buffer_printf(&out, "run:     %s\nprogram: %s, which %s\ntime:    %s to %s\n",
                  verification_text(verification, "run_id"), verification_text(verification, "spec.program"),
                  verification_outcome(verification), verification_time(start),
                  verification_saw_the_end(verification) ? verification_time(end) : "an unknown time");
    buffer_printf(&out, "agent:   %s (asserted)\npolicy:  %s\nbackend: %s %s\nposture: %s\n\n",
                  verification_text(verification, "asserted_identity.agent_id"),
                  verification_text(verification, "policy.source"),
                  verification_text(verification, "backend.id"),
                  verification_text(verification, "backend.version"), verification_posture(verification));
    add_domains(&out, json_at(body, "domains"));
    for (size_t i = 0; i < COUNT(sections); i++) add_events(&out, events, sections[i][0], sections[i][1]);
    add_workspace(&out, json_at(body, "workspace"));
    add_host(&out, json_at(body, "host"));
    if (events) add_counts(&out, events);
    buffer_printf(&out, "\n%s", inspect_verdicts(verification));
    return buffer_text(&out);
}
