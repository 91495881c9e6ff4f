#include "policy/leases/gate.h"

#include "policy/leases/needs.h"
#include "policy/rules.h"

static bool refuse(struct lease_refusal *out, const char *name, enum domain domain, const char *text) {
    *out = (struct lease_refusal){name, domain, text_format("%s: %s", name, text)};
    return false;
}

static const char *title_of(const struct lease *lease) {
    return text_format("the %s lease at %s", domain_tokens[lease->domain], origin_text(&lease->origin));
}

static const struct lease *lease_of(const struct document *tier, enum domain domain) {
    EACH (lease, &tier->leases)
        if (lease->domain == domain) return lease;
    return NULL;
}

static bool check_form(const struct document *tier, struct lease_refusal *out) {
    EACH (lease, &tier->leases) {
        const struct lease *first = lease_of(tier, lease->domain);
        if (first != lease)
            return refuse(out, "Malformed", lease->domain,
                          text_format("%s repeats the domain of the one at %s; join them", title_of(lease),
                                      origin_text(&first->origin)));
        if (lease->has_max_count)
            return refuse(
                out, "LeaseInvalid", lease->domain,
                text_format("%s has max_count, which is unsupported; remove that key", title_of(lease)));
    }
    return true;
}

static bool check_time(const struct leases *leases, enum domain domain, int64_t now,
                       struct lease_refusal *out) {
    const struct leased_domain *leased = &leases->domains[domain];
    return !leased->shortest || now < leased->expires ||
           refuse(out, "LeaseInvalid", domain,
                  text_format("%s lapsed after %u s; only a new run gets new leases",
                              title_of(leased->shortest), leased->shortest->ttl_seconds));
}

/* As between allowlists, `*` does not stand for a private address. A name is resolved for every port. */
static bool covers_host(const struct host_pattern *selector, const struct need *need) {
    struct host_pattern wanted = *need->rule.host;
    const enum reach needed = host_pattern_needs(&wanted);
    if (need->domain == DOMAIN_NAMES) wanted.port = selector->port;
    if (need->kind == NEED_LOOPBACK && selector->kind != HOST_NAME) return false;
    return selector->reach >= (needed < wanted.reach ? needed : wanted.reach) &&
           host_pattern_covers(selector, &wanted);
}

static bool covers(const struct lease *lease, const struct need *need) {
    if (lease->is_whole || need->kind == NEED_ANY) return true;
    if (need->kind == NEED_WHOLE) return false;
    if (!need->rule.host)
        return rules_covering(&lease->scope, list_info[lease_scope_list(lease->domain)].entry, &need->rule);
    EACH (selector, &lease->scope)
        if (covers_host(selector->host, need)) return true;
    return false;
}

static bool derives(const struct document *tier, enum list_id id, const char *path) {
    const struct rule *grant = rules_holding(&tier->lists[id].rules, path);
    return grant && grant->derived_from;
}

/* Only the tier's own word counts, since a narrower one could make these stand for anything. */
static bool is_exempt(const struct document *tier, const struct need *need) {
    if (need->pin) return rules_covering(&tier->lists[LIST_PINS].rules, ENTRY_PIN, need->pin);
    if (need->domain == DOMAIN_READ && derives(tier, LIST_READ, need->rule.text)) return true;
    return (need->domain == DOMAIN_READ || need->domain == DOMAIN_WRITE) &&
           derives(tier, LIST_WRITE, need->rule.text);
}

static const char *cure_for_scope(const struct need *need) {
    if (need->kind == NEED_WHOLE) return "that takes scope: whole";
    return text_format("add \"%s\" to its scope",
                       need->rule.derived_from ? need->rule.derived_from : need->rule.text);
}

static bool check_need(const struct document *tier, const struct need *need, struct lease_refusal *out) {
    const struct lease *lease = lease_of(tier, need->domain);
    if (lease ? covers(lease, need) : need->only_if_leased) return true;
    if (is_exempt(tier, need)) return true;
    if (lease)
        return refuse(
            out, "LeaseScopeInsufficient", need->domain,
            text_format("%s does not cover %s; %s", title_of(lease), need->what, cure_for_scope(need)));
    return refuse(out, "NoExplicitGrant", need->domain,
                  text_format("%s needs a %s lease, and the leases at %s have none; add one", need->what,
                              domain_tokens[need->domain], origin_text(&tier->leases.items[0].origin)));
}

static bool check_needs(const struct leases *leases, needs all, struct lease_refusal *out) {
    EACH (need, &all)
        EACH (tier, &leases->tiers)
            if ((*tier)->leases.count && !check_need(*tier, need, out)) return false;
    return true;
}

bool gate_admits_launch(const struct spec *spec, const struct document *effective, int64_t now,
                        struct lease_refusal *out) {
    const struct leases *leases = spec->leases;
    if (!leases) return true;
    EACH (tier, &leases->tiers)
        if (!check_form(*tier, out)) return false;
    if (spec->invocation.identity.root_agent)
        return refuse(out, "AncestryUnresolved", DOMAIN_COUNT,
                      "--root-agent makes this a sub-agent, and handing leases to those is unsupported; "
                      "drop the flag");
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
        if (!check_time(leases, domain, now, out)) return false;
    return check_needs(leases, needs_of_spec(spec, effective), out);
}

bool gate_admits_network(const struct spec *spec, const struct document *effective, int64_t now,
                         struct error *err) {
    const struct leases *leases = spec->leases;
    struct lease_refusal refusal;
    if (!leases) return true;
    if (!check_time(leases, DOMAIN_EGRESS, now, &refusal) || !check_time(leases, DOMAIN_NAMES, now, &refusal))
        return error_set(err, 0, "%s", refusal.text);
    return check_needs(leases, needs_of_network(spec, effective), &refusal) ||
           error_set(err, 0, "%s", refusal.text);
}

bool gate_covers_hosts(const struct leases *leases, const rules *hosts, const struct document *effective,
                       struct error *err) {
    struct lease_refusal refusal;
    return !leases || check_needs(leases, needs_of_hosts(hosts, effective), &refusal) ||
           error_set(err, 0, "%s", refusal.text);
}

static bool is_scope(enum control control) {
    return control == CONTROL_READ_SCOPE || control == CONTROL_WRITE_SCOPE || control == CONTROL_HOSTS ||
           control == CONTROL_NAMES || control == CONTROL_NO_NETWORK || control == CONTROL_SYSCALLS_ALLOW ||
           control == CONTROL_IPC;
}

void gate_require_scopes(struct spec *spec) {
    EACH (lease, &spec->leases->items)
        EACH (requirement, &spec->requirements)
            if (!(*lease)->is_whole && is_scope(requirement->control) &&
                control_info[requirement->control].domain == (*lease)->domain) {
                requirement->posture = POSTURE_REQUIRED;
                requirement->is_leased = true;
            }
}
