#include "runner/receipts/rules.h"

#include "backends/changes/stage/outcome.h"
#include "backends/evidence.h"
#include "runner/receipts/tagged.h"

#include <json-c/json.h>

/* In the order of withheld_fields. */
const struct withholdable withholdable[] = {
    {"policy.source", "policy_source"},
    {"backend", "backend_provenance"},
    {"execution", "exit_detail"},
    {"domains.unmeasured_detail", "unmeasured_detail"},
    {"host", "unmeasured_detail"},
    {"domains.residual_policy_gaps", "residual_policy_gap"},
    {"policy.unmapped", "residual_policy_gap"},
    {"degraded", "degraded_detail"},
    {"asserted_identity.agent_id", "asserted_identity_agent_id"},
    {"asserted_identity.team_id", "asserted_identity_team_id"},
    {"asserted_identity.lineage", "asserted_identity_lineage"},
    {"credentials", "credential_name"},
    {"spec.program", "program"}, /* only in receipts of 0.1.0 */
    {0},
};

static const char *const coverage_claims[] = {
    "observed", "evaluated", "detected", "redacted", "approval_required", "denied_before_execution", NULL};

static size_t count_withheld(struct json_object *value, const char *path) {
    size_t count = 0;
    EACH_JSON (item, value) count += count_withheld(item, path);
    if (!json_object_is_type(value, json_type_object)) return count;
    const char *dot = strchrnul(path, '.');
    if (*path)
        return count_withheld(json_object_object_get(value, text_slice(path, (size_t)(dot - path))),
                              dot + (*dot == '.'));
    json_object_object_foreach(value, key, member) count +=
        text_equal(key, "kind") ? tagged_is(member, "", "withheld") : count_withheld(member, "");
    return count;
}

bool receipt_rules_withholds(struct json_object *value, const char *path) {
    return count_withheld(value, path);
}

#define DEFECT(defects, ...) PUSH(defects, text_format(__VA_ARGS__))

static const char *token_at(struct json_object *from, const char *key) {
    const char *text = tagged_text_at(from, key);
    return text ? text : "";
}

static bool has_condition(struct json_object *body, const char *domain) {
    static const char *const kinds[] = {"control_shortfall", "control_unsupported", "not_measured",
                                        "field_withheld", NULL};
    struct json_object *conditions = json_at(body, "degraded");
    EACH_JSON (condition, conditions)
        if (tagged_is(condition, "domain", domain) && words_find(kinds, token_at(condition, "kind")) >= 0)
            return true;
    return false;
}

/* The kinds of evidence that the receipt refers to for a domain, as bits. */
static unsigned kinds_referred_to(struct json_object *body, const char *domain) {
    struct json_object *references = json_at(body, "evidence_refs");
    unsigned kinds = 0;
    EACH_JSON (reference, references) {
        int kind = words_find(evidence_kind_tokens, token_at(reference, "kind"));
        if (kind >= 0 && tagged_is(reference, "domain", domain)) kinds |= 1U << kind;
    }
    return kinds;
}

static void check_domain(struct json_object *body, struct json_object *entry, strings *defects) {
    const char *domain = token_at(entry, "domain"), *claim = token_at(entry, "claim");
    int basis = words_find(basis_tokens, token_at(entry, "evidence_basis")),
        state = words_find(control_state_tokens, token_at(entry, "state"));
    bool covers = words_find(coverage_claims, claim) >= 0,
         prevents = text_equal(claim, claim_tokens[CLAIM_DENIED]);
    struct json_object *flag = json_at(entry, "prevention_supported");
    bool supported = json_object_get_boolean(flag);
    unsigned kinds = covers ? kinds_referred_to(body, domain) : 0;
    if (basis < 0 || state < 0 || (!covers && words_find(claim_tokens, claim) < 0) ||
        !json_object_is_type(flag, json_type_boolean))
        DEFECT(defects, "token: %.40s has an unknown claim, state, evidence_basis or prevention_supported",
               domain);
    if (covers && (basis < BASIS_RUNTIME || !(kinds >> EVIDENCE_EXERCISED)))
        DEFECT(defects, "R1: %.40s claims %s with no evidence from the run", domain, claim);
    if (prevents && (basis != BASIS_DECISION || !supported || !(kinds >> EVIDENCE_DECISION & 1)))
        DEFECT(defects, "R2: %.40s claims prevention with no decision to support it", domain);
    if (supported && basis != BASIS_DECISION)
        DEFECT(defects, "R2b: %.40s has prevention_supported with no decision", domain);
    if (prevents && has_condition(body, domain))
        DEFECT(defects, "R3: %.40s claims prevention, and is listed as degraded", domain);
    if (covers && !json_object_is_type(json_at(body, "backend"), json_type_object))
        DEFECT(defects, "R4: %.40s claims %s, though no backend ran", domain, claim);
    if (covers && (state == HELD_UNMEASURED || state == HELD_UNSUPPORTED))
        DEFECT(defects, "R5: %.40s claims %s in the state %s", domain, claim, control_state_tokens[state]);
}

static void check_domains(struct json_object *body, strings *defects) {
    struct json_object *domains = json_at(body, "domains");
    unsigned present = 0;
    EACH_JSON (entry, domains) {
        int domain = words_find(domain_tokens, token_at(entry, "domain"));
        if (domain >= 0) present |= 1U << domain;
        /* More than ten is a defect already, and each costs a search. */
        if (entry_index <= DOMAIN_COUNT) check_domain(body, entry, defects);
    }
    if (json_count(domains) != DOMAIN_COUNT || present != (1U << DOMAIN_COUNT) - 1)
        DEFECT(defects, "R0: it does not have each of the ten domains once");
}

static void check_withheld(struct json_object *body, strings *defects) {
    struct json_object *listed = json_at(body, "withheld_fields");
    size_t unmatched = count_withheld(body, "");
    for (const struct withholdable *entry = withholdable; entry->path && unmatched; entry++) {
        size_t count = count_withheld(body, entry->path);
        bool recorded = false;
        EACH_JSON (field, listed) recorded |= tagged_is(field, "", entry->field);
        if (count && !recorded)
            DEFECT(defects, "R6: %s is withheld, and withheld_fields lacks %s", entry->path, entry->field);
        unmatched -= count;
    }
    if (unmatched) DEFECT(defects, "R6: a text is withheld where withheld_fields cannot record it");
}

static void check_workspace(struct json_object *workspace, strings *defects) {
    struct json_object *listed = json_at(workspace, "not_transactional");
    for (const char *const *token = not_transactional_tokens; workspace && *token; token++) {
        bool is_listed = false;
        EACH_JSON (entry, listed) is_listed |= tagged_is(entry, "", *token);
        if (!is_listed) DEFECT(defects, "R8: its transaction does not say that it leaves out %s", *token);
    }
}

strings receipt_rules_check(struct json_object *receipt) {
    struct json_object *body = json_at(receipt, "body"),
                       *start = json_at(body, "execution.started_at_unix_secs"),
                       *end = json_at(body, "execution.ended_at_unix_secs");
    strings defects = {0};
    if (!tagged_is(receipt, "schema", RECEIPT_SCHEMA)) DEFECT(&defects, "schema: it is not " RECEIPT_SCHEMA);
    check_domains(body, &defects);
    check_withheld(body, &defects);
    if (!json_object_is_type(start, json_type_int) || !json_object_is_type(end, json_type_int) ||
        json_object_get_uint64(start) > json_object_get_uint64(end))
        DEFECT(&defects, "R7: it does not start before it ends");
    check_workspace(json_at(body, "workspace"), &defects);
    return defects;
}
