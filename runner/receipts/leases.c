#include "runner/receipts/leases.h"

#include "base/format/json_write.h"
#include "policy/leases/lease.h"

enum { LEASE_SCHEMA_VERSION = 1 };

typedef struct json_object json;

static json *wrapped(const char *kind, const char *text) {
    json *object = json_object_new_object();
    json_set(object, "kind", json_new_text(kind));
    json_set(object, "value", json_new_text(text));
    return object;
}

static json *basis_digest(const struct lease *lease) {
    const char *const parts[] = {lease->reason, lease->policy_rule, lease->approval_ref};
    json *basis = json_keep(json_object_new_array());
    for (size_t i = 0; i < COUNT(parts); i++) json_object_array_add(basis, json_new_text(parts[i]));
    return json_new_text(json_canonical_digest(basis));
}

static json *lease_digest(const struct spec *spec, const struct lease *lease) {
    json *terms = json_keep(json_object_new_object());
    json_set(terms, "id", json_new_text(lease->id));
    json_set(terms, "subject_agent_id", json_new_text(spec->invocation.identity.agent_id));
    json_set(terms, "domain", json_new_text(domain_tokens[lease->domain]));
    json_set(terms, "schema_version", json_object_new_int(LEASE_SCHEMA_VERSION));
    json_set(terms, "scope_shape", json_new_text(lease->is_whole ? "whole" : "selectors"));
    json_set(terms, "scope_selector_count", json_object_new_int64((int64_t)lease->selector_count));
    json_set(terms, "not_before_unix_secs", json_object_new_int64(spec->leases->issued_at));
    json_set(terms, "expires_at_unix_secs",
             json_object_new_int64(leases_expiry(spec->leases, lease->domain)));
    json_set(terms, "delegation",
             json_new_text(lease->is_delegable ? "delegable_with_narrower_scope" : "not_delegable"));
    json_set(terms, "revocation", json_new_text("active:0"));
    json_set(terms, "basis_digest", basis_digest(lease));
    return json_new_text(json_canonical_digest(terms));
}

json *receipt_leases(const struct spec *spec) {
    json *entries = json_object_new_array();
    if (!spec->leases) return entries;
    EACH (lease, &spec->leases->items) {
        json *entry = json_append(entries, json_object_new_object());
        json_set(entry, "lease_id", wrapped("value", (*lease)->id));
        json_set(entry, "digest", lease_digest(spec, *lease));
        json_set(entry, "domain", wrapped("token", domain_tokens[(*lease)->domain]));
        json_set(entry, "derived_from_lease_id", NULL);
        json_set(entry, "inheritance_mode", NULL);
    }
    return entries;
}

json *receipt_lease_ids(const struct spec *spec) {
    json *ids = json_object_new_array();
    if (spec->leases)
        EACH (lease, &spec->leases->items) json_append(ids, json_new_text((*lease)->id));
    return ids;
}
