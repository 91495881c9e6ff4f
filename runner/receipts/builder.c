#include "runner/receipts/builder.h"

#include "base/fd.h"
#include "base/format/digest.h"
#include "base/format/json_write.h"
#include "base/path.h"
#include "base/version.h"
#include "policy/leases/lease.h"
#include "runner/receipts/leases.h"
#include "runner/receipts/rules.h"

#if defined(__x86_64__)
#define BUILD_ARCHITECTURE "x86_64"
#else
#define BUILD_ARCHITECTURE "aarch64"
#endif

typedef struct json_object json;

static json *number(int64_t value) { return json_object_new_int64(value); }
static json *new_object(json *parent, const char *key) {
    return json_set(parent, key, json_object_new_object());
}
static json *new_array(json *parent, const char *key) {
    return json_set(parent, key, json_object_new_array());
}

static json *tagged(const char *kind, const char *key, json *value) {
    json *object = json_object_new_object();
    json_set(object, "kind", json_new_text(kind));
    if (key) json_set(object, key, value);
    return object;
}

/* A word from a fixed vocabulary, which needs no redaction. */
static json *token(const char *text) { return text ? tagged("token", "value", json_new_text(text)) : NULL; }

static json *redacted(const struct receipt_builder *run, const char *text) {
    if (!text) return NULL;
    return redactor_matches(run->redactor, text) ? tagged("withheld", NULL, NULL)
                                                 : tagged("value", "value", json_new_text(text));
}

static void set_redacted_list(const struct receipt_builder *run, json *parent, const char *key,
                              const strings *texts) {
    json *array = new_array(parent, key);
    EACH (text, texts) json_append(array, redacted(run, *text));
}

static const char *digest_of_text(const struct buffer *text) {
    return digest_sha256(buffer_text(text), text->length);
}

/* Frees `value`. */
static json *digest_of_json(json *value) {
    json *digest = json_new_text(json_canonical_digest(value));
    json_object_put(value);
    return digest;
}

static void add_quoted(struct buffer *out, const char *text) {
    json *string = json_new_exact_text(text);
    json_write(out, string, JSON_COMPACT);
    json_object_put(string);
}

static strings lineage_of(const struct identity *identity) {
    strings lineage = {0};
    if (identity->root_agent) PUSH(&lineage, identity->root_agent);
    return lineage;
}

static void set_identity(const struct receipt_builder *run, json *body) {
    const struct identity *identity = &run->report->spec->invocation.identity;
    strings lineage = lineage_of(identity);
    json_set(body, "run_id", json_new_text(identity->session_id));
    json_set(body, "trace_id", json_new_text(identity->trace_id));
    json *asserted = new_object(body, "asserted_identity"), *producer = new_object(body, "producer");
    json_set(asserted, "agent_id", redacted(run, identity->agent_id));
    json_set(asserted, "team_id", redacted(run, identity->team_id));
    set_redacted_list(run, asserted, "lineage", &lineage);
    json_set(asserted, "depth", number((int64_t)lineage.count));
    json_set(producer, "component", token("aasm"));
    json_set(producer, "release", tagged("value", "value", json_new_text(AASM_VERSION)));
    json_set(producer, "source_revision",
             text_equal(version_revision, "unknown")
                 ? NULL
                 : tagged("value", "value", json_new_text(version_revision)));
}

const char *policy_digest(const struct document *effective) {
    struct buffer text = {0};
    for (enum list_id id = 0; id < LIST_COUNT; id++) {
        const struct list *list = &effective->lists[id];
        if (list->state != STATE_ABSENT) buffer_printf(&text, "%s\n", list_info[id].key);
        EACH (rule, &list->rules) {
            add_quoted(&text, rule->text);
            if (rule->value && id != LIST_ENV_SET) add_quoted(&text, rule->value);
            if (rule->lease) add_quoted(&text, lease_terms_text(rule->lease));
            if (rule->tier) buffer_printf(&text, " tier=%u", rule->tier);
            if (rule->exclusive == EXCLUSIVE_FALSE) buffer_printf(&text, " exclusive=false");
            buffer_add(&text, "\n", 1);
        }
    }
    EACH (rule, &effective->exclusive) buffer_printf(&text, "exclusive=%s\n", rule->text);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (effective->settings[id].stated)
            buffer_printf(&text, "%s=%s\n", setting_info[id].key,
                          setting_text(id, effective->settings[id].value));
    return digest_of_text(&text);
}

static void set_policy(const struct receipt_builder *run, json *policy) {
    json_set(policy, "canonical_digest", json_new_text(policy_digest(run->policy->effective)));
    json_set(policy, "source", redacted(run, strings_join(&run->policy->sources, ", ")));
    json_set(policy, "resolution", token("enforced"));
    set_redacted_list(run, policy, "unmapped", &run->report->spec->unmapped);
}

static void set_counts(const struct spec *spec, json *into) {
    int64_t counts[] = {[POSTURE_REQUIRED] = 0, [POSTURE_OPTIONAL] = 0, [POSTURE_DEGRADE] = 0};
    EACH (requirement, &spec->requirements) counts[requirement->posture]++;
    json_set(into, "arg_count", number((int64_t)spec->invocation.argv.count - 1));
    for (size_t i = 0; i < COUNT(counts); i++)
        json_set(into, text_format("%s_count", posture_tokens[i]), number(counts[i]));
}

static json *spec_digest(const struct spec *spec) {
    const struct identity *identity = &spec->invocation.identity;
    strings lineage = lineage_of(identity);
    json *projection = json_object_new_object();
    json_set(projection, "program", json_new_text(spec->invocation.argv.items[0]));
    json_set(projection, "working_dir_present", json_object_new_boolean(true));
    json_set(projection, "identity_agent_id", json_new_text(identity->agent_id));
    json_set(projection, "identity_team_id", json_new_text(identity->team_id));
    json_set(projection, "identity_lineage", json_new_texts(&lineage));
    json_set(projection, "lease_ids", receipt_lease_ids(spec));
    set_counts(spec, projection);
    return digest_of_json(projection);
}

const char *working_dir_digest(const char *path) {
    static const char digits[] = "0123456789abcdef";
    struct buffer hex = {0};
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buffer_add(&hex, (char[]){digits[*at >> 4], digits[*at & 15]}, 2);
    return digest_of_text(&hex);
}

static void set_spec(const struct receipt_builder *run, json *into) {
    const struct spec *spec = run->report->spec;
    const char *program = path_name(spec->invocation.argv.items[0]);
    json_set(into, "digest", spec_digest(spec));
    /* The format's list of fields that can be withheld lacks this one, so a fixed word takes its place. */
    json_set(into, "program",
             redacted(run, redactor_matches(run->redactor, program) ? "(withheld)" : program));
    json_set(into, "argv_digest", digest_of_json(json_new_exact_texts(&spec->invocation.argv)));
    json_set(into, "working_dir_digest", json_new_text(working_dir_digest(spec->workdir.path)));
    set_counts(spec, into);
}

static void set_backend(const struct receipt_builder *run, json *into) {
    const struct backend *backend = run->report->candidate->backend;
    const struct provenance *provenance = &run->report->candidate->capabilities.provenance;
    json_set(into, "id", redacted(run, backend->id));
    json_set(into, "version", redacted(run, provenance->version));
    json_set(into, "provenance_source", redacted(run, provenance->source));
    json_set(into, "provenance_license", redacted(run, provenance->license));
    json_set(into, "provenance_modified", json_object_new_boolean(provenance->modified));
    json_set(into, "platform_boundary", token(boundary_tokens[backend->boundary]));
    json_set(into, "selection_mode", token(run->report->selection_mode));
    json *considered = new_array(into, "considered");
    EACH (candidate, &run->report->selection.considered) {
        json *entry = json_append(considered, json_object_new_object());
        json_set(entry, "id", redacted(run, (*candidate)->backend->id));
        json_set(entry, "verdict", token(selection_result_tokens[(*candidate)->result]));
        json *unmet = new_array(entry, "unmet_domains");
        unsigned domains = 0;
        EACH (refusal, &(*candidate)->plan.refusals) domains |= 1U << refusal->domain;
        for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
            if (domains >> domain & 1) json_append(unmet, token(domain_tokens[domain]));
    }
}

static void add_fact(json *facts, const char *name, json *value, json *basis) {
    json *fact = json_append(facts, json_object_new_object());
    json_set(fact, "name", json_new_text(name));
    json_set(fact, "value", value);
    json_set(fact, "basis", basis);
}

static json *measured(const char *source) { return tagged("measured", "source", json_new_text(source)); }
static json *asserted(void) { return tagged("asserted", "by", json_new_text("build_target_constants")); }

static json *unmeasured(void) {
    json *basis = tagged("unmeasured", "reason", token("inconclusive"));
    json_set(basis, "detail", NULL);
    return basis;
}

static void add_guest_fact(const struct receipt_builder *run, json *facts, const char *name,
                           const char *value) {
    add_fact(facts, name, value ? redacted(run, value) : NULL,
             value ? tagged("asserted", "by", json_new_text("guest_kernel")) : unmeasured());
}

static void set_host(const struct receipt_builder *run, json *facts) {
    const struct capabilities *capabilities = &run->report->candidate->capabilities;
    const char *release = file_text("/proc/sys/kernel/osrelease", 256);
    add_fact(facts, "build_target_arch", token(BUILD_ARCHITECTURE), asserted());
    add_fact(facts, "build_target_os", token("linux"), asserted());
    add_fact(facts, "host_arch", NULL, unmeasured());
    add_fact(facts, "platform_boundary", token(boundary_tokens[capabilities->boundary]),
             measured("backend_capabilities"));
    add_fact(facts, "kernel_release", release ? redacted(run, text_trim(release)) : NULL,
             release ? measured("proc_kernel_osrelease") : unmeasured());
    add_guest_fact(run, facts, "guest_kernel_release", run->guest.kernel_release);
    add_guest_fact(run, facts, "guest_arch", run->guest.architecture);
    EACH (fact, &capabilities->facts)
        if (text_ends_with(fact->name, "_abi"))
            add_fact(facts, "abi_floor", redacted(run, text_format("%s=%s", fact->name, fact->value)),
                     measured("backend_prerequisite"));
    const char *accelerator = capabilities_fact(capabilities, "accelerator");
    if (accelerator) add_fact(facts, "accelerator", token(accelerator), measured("backend_capabilities"));
}

static void add_condition(json *conditions, enum domain domain, const char *kind, const char *detail) {
    json_set(json_append(conditions, tagged(kind, "domain", token(domain_tokens[domain]))), "detail",
             token(detail));
}

static void add_domain(const struct receipt_builder *run, enum domain domain, json *domains,
                       json *conditions) {
    static const char *const kinds[] = {[HELD_UNSUPPORTED] = "control_unsupported",
                                        [HELD_DEGRADED] = "control_shortfall",
                                        [HELD_UNMEASURED] = "not_measured"};
    const struct report *report = run->report;
    struct assessment assessment = report_domain(report, domain);
    const char *reason = assessment.state == HELD_UNMEASURED
                             ? text_slice(assessment.detail, strcspn(assessment.detail, ":"))
                             : NULL;
    strings gaps = {0};
    bool verified = false;
    EACH (gap, &report->spec->gaps)
        if (gap->domain == domain) PUSH(&gaps, gap->text);
    EACH (record, &report->evidence->records)
        verified |= record->domain == domain && record->kind == EVIDENCE_VERIFIED;
    json *entry = json_append(domains, json_object_new_object());
    json_set(entry, "domain", token(domain_tokens[domain]));
    json_set(entry, "requested", token(request_tokens[report->spec->requested[domain]]));
    json_set(entry, "state", token(control_state_tokens[assessment.state]));
    json_set(entry, "claim", token(claim_tokens[assessment.claim]));
    json_set(entry, "evidence_basis", token(basis_tokens[assessment.basis]));
    json_set(entry, "unmeasured_reason", token(reason));
    json_set(entry, "unmeasured_detail", NULL);
    set_redacted_list(run, entry, "residual_policy_gaps", &gaps);
    json_set(entry, "prevention_supported", json_object_new_boolean(assessment.claim == CLAIM_DENIED));
    json_set(entry, "independently_verified", json_object_new_boolean(verified));
    if (assessment.state < COUNT(kinds))
        add_condition(conditions, domain, kinds[assessment.state],
                      reason ? reason : control_state_tokens[assessment.state]);
}

static json *out_of_time(uint64_t seconds, json *detail) {
    json *termination = tagged("wall_clock_ceiling_exceeded", "ceiling_secs", number((int64_t)seconds));
    json_set(termination, "termination_delivered", json_object_new_boolean(true));
    json_set(termination, "detail", detail);
    return termination;
}

static json *termination_of(const struct receipt_builder *run) {
    const struct requirement *wall_clock = spec_requirement(run->report->spec, CONTROL_WALL_CLOCK);
    const struct lease *lapsed = run->end->lapsed;
    if (run->end->unobserved) return tagged("unobserved", NULL, NULL);
    /* The format's list of kinds is closed, and this is its only one for an end by the clock. */
    if (lapsed)
        return out_of_time(lapsed->ttl_seconds,
                           redacted(run, text_format("the %s lease, %s, lapsed",
                                                     domain_tokens[lapsed->domain], lapsed->id)));
    if (run->end->timed_out && wall_clock) return out_of_time(wall_clock->limit, NULL);
    return run->end->asked_to_end ? tagged("operator_requested", "forwarded", json_object_new_boolean(true))
                                  : tagged("self_exited", NULL, NULL);
}

static void set_execution(const struct receipt_builder *run, json *into) {
    const struct run_end *end = run->end;
    bool ran = end->start.result == START_RUNNING, exited = ran && !end->unobserved && !end->exit.signal;
    const char *no_code = exited            ? NULL
                          : end->unobserved ? "was launched, and its end was not observed"
                          : ran             ? text_format("died of signal %d", end->exit.signal)
                                : text_format("could not be executed: %s", strerror(end->start.error.errnum));
    json_set(into, "started_at_unix_secs", number(run->started));
    json_set(into, "ended_at_unix_secs", number(run->ended));
    json_set(into, "exit_code", exited ? number(end->exit.code) : NULL);
    json_set(into, "no_code_detail", redacted(run, no_code));
    json_set(into, "termination", termination_of(run));
}

static void add_reference(json *references, enum evidence_kind kind, enum domain domain, enum claim claim,
                          json *digest) {
    json *reference = json_append(references, json_object_new_object());
    json_set(reference, "kind", token(evidence_kind_tokens[kind]));
    json_set(reference, "domain", token(domain_tokens[domain]));
    json_set(reference, "claim", token(claim_tokens[claim]));
    json_set(reference, "detail_digest", digest);
}

/* Refers to the first record of each kind in each domain; the event log has the rest. The last reference,
 * which has no domain, is to the log. */
static void set_references(const struct evidence *evidence, const struct buffer *log, json *references) {
    unsigned seen[DOMAIN_COUNT] = {0};
    EACH (record, &evidence->records) {
        if (seen[record->domain] >> record->kind & 1) continue;
        seen[record->domain] |= 1U << record->kind;
        add_reference(references, record->kind, record->domain, record->claim,
                      digest_of_json(json_new_exact_text(record->detail)));
    }
    add_reference(references, EVIDENCE_CONFIGURED, DOMAIN_COUNT, CLAIM_UNMEASURED,
                  json_new_text(digest_of_text(log)));
}

static void set_withheld(json *body, json *conditions) {
    strings fields = {0};
    bool any = receipt_rules_withholds(body, "");
    for (const struct withholdable *entry = withholdable; any && entry->path; entry++)
        if (!strings_contain(&fields, entry->field) && receipt_rules_withholds(body, entry->path))
            PUSH(&fields, entry->field);
    EACH (field, &fields) add_condition(conditions, DOMAIN_COUNT, "field_withheld", *field);
    json_set(body, "withheld_fields", json_new_texts(&fields));
}

static json *tree_digest(const char *hex) {
    return *hex ? json_new_text(text_format("sha256:%s", hex)) : NULL;
}

static void set_workspace(const struct report *report, json *into) {
    const struct transaction_spec *asked = &report->spec->files.recording.transaction;
    const struct transaction_outcome *outcome = &report->transaction;
    json_set(into, "committed", json_object_new_boolean(outcome->committed));
    json_set(into, "base_digest", tree_digest(outcome->base_digest));
    json_set(into, "result_digest", tree_digest(outcome->result_digest));
    json_set(into, "diff_digest",
             outcome->committed ? tree_digest(outcome->diff_digest)
                                : digest_of_json(json_object_new_array()));
    json_set(into, "refusal_kind", token(transaction_refusal_tokens[outcome->refusal]));
    json_set(into, "added_count", number((int64_t)outcome->added));
    json_set(into, "modified_count", number((int64_t)outcome->modified));
    json_set(into, "deleted_count", number((int64_t)outcome->deleted));
    json_set(into, "surface_excluded_count", number((int64_t)asked->excluded.count));
    json_set(into, "protected_selector_count", number((int64_t)asked->protected.count));
    json_set(into, "approval_presented", json_object_new_boolean(asked->approved));
    json *uncovered = new_array(into, "not_transactional");
    for (const char *const *word = not_transactional_tokens; *word; word++)
        json_append(uncovered, token(*word));
}

void build_body_again(const struct receipt_builder *run) {
    set_policy(run, new_object(run->body, "policy"));
    set_spec(run, new_object(run->body, "spec"));
}

void build_body_ahead(struct receipt_builder *run) {
    const struct report *report = run->report;
    json *body = run->body = json_keep(json_object_new_object());
    set_identity(run, body);
    build_body_again(run);
    set_backend(run, new_object(body, "backend"));
    set_host(run, new_array(body, "host"));
    json_set(body, "runtime_image", NULL);
    json_set(body, "leases", receipt_leases(report->spec));
    json *credentials = new_object(body, "credentials");
    set_redacted_list(run, credentials, "removed", &report->spec->removed);
    set_redacted_list(run, credentials, "delegated", &report->spec->delegated);
    set_redacted_list(run, credentials, "ambient_unremoved", &report->ambient);
    json_set(body, "workspace", NULL);
    json_set(body, "host_capability", NULL);
}

/* This can run twice on one body, for a provisional and a final receipt. So it always sets the same keys. */
static json *finish_body(const struct receipt_builder *run) {
    json *body = run->body, *domains = new_array(body, "domains"), *conditions = new_array(body, "degraded");
    json_set(body, "recorded_at_unix_secs", number(run->ended));
    add_condition(conditions, DOMAIN_COUNT, "fact_unavailable", "runtime_image");
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
        add_domain(run, domain, domains, conditions);
    set_execution(run, new_object(body, "execution"));
    if (run->report->spec->files.recording.stage) set_workspace(run->report, new_object(body, "workspace"));
    set_withheld(body, conditions);
    set_references(run->report->evidence, run->log, new_array(body, "evidence_refs"));
    return body;
}

json *build_receipt(const struct receipt_builder *run) {
    json *receipt = json_object_new_object(), *body = finish_body(run);
    json_set(receipt, "schema", json_new_text(RECEIPT_SCHEMA));
    json *seal =
        json_set(receipt, "seal", tagged(SEAL_KIND, "digest", json_new_text(json_canonical_digest(body))));
    json_set(seal, "sealed_by", token("aasm"));
    json_set(seal, "sealed_at_unix_secs", number(run->ended));
    json_set(seal, "canonical_form", token(JSON_CANONICAL_FORM));
    json_set(receipt, "body", json_object_get(body));
    return receipt;
}
