#include "policy/lower/credentials.h"

#include "policy/rules.h"

/* A shorter secret could match other text by chance. */
enum { SHORTEST_TRACEABLE = 8 };

static bool is_reachable(const struct network_spec *network, const struct host_pattern *host) {
    struct host_pattern both;
    EACH (pattern, &network->denied)
        if (host_pattern_covers(pattern, host)) return false;
    EACH (pattern, &network->allowed)
        if (host_pattern_meet(pattern, host, &both)) return true;
    return false;
}

static bool is_too_wide(const struct host_pattern *host) {
    return host->kind == HOST_ANY || (host->kind == HOST_RANGE && host->prefix < ADDRESS_BITS) ||
           (host->kind == HOST_SUBDOMAINS && !strchr(host->name, '.'));
}

/* NULL, or why the binding could do nothing, and the cure. */
static const char *binding_problem(const struct spec *spec, const struct rule *rule,
                                   const struct secret *secret) {
    static const char *const framing[] = {"host",       "content-length", "transfer-encoding",
                                          "connection", "upgrade",        NULL};
    const char *name = rule->variable, *host = host_pattern_text(rule->host);
    if (is_too_wide(rule->host)) return "that would offer the secret to anyone; name its host, or *.DOMAIN";
    if (rule->value && words_find(framing, rule->value) >= 0)
        return "that header carries no credential; name one such as x-goog-api-key";
    if (spec->network.mode == NETWORK_DELEGATED)
        return secret ? NULL
                      : text_format("the proxy of --proxy does not broker %s; add it to that one's policy",
                                    name);
    if (!secret)
        return text_format("%s is not set; export it, or name a file that holds it in %s_FILE", name, name);
    if (spec->invocation.no_proxy) return "only the proxy can broker it; drop --no-proxy";
    return is_reachable(&spec->network, rule->host)
               ? NULL
               : text_format("the network rules do not allow %s; add --allow-host %s", host,
                             text_for_shell(host));
}

static void forbid_copies(const struct spec *spec, const struct secret *secret, struct diagnostics *found) {
    if (strlen(secret->value) < SHORTEST_TRACEABLE) return;
    EACH (entry, &spec->environment)
        if (strstr(*entry, secret->value))
            diagnose_error(found, NULL,
                           "%s is brokered, but $%.*s holds it too, and would be passed in; unset that",
                           secret->name, (int)strcspn(*entry, "="), *entry);
    EACH (word, &spec->invocation.argv)
        if (strstr(*word, secret->value))
            diagnose_error(
                found, NULL,
                "%s is brokered, but the program's arguments hold it; let a shell inside expand it, as in "
                "sh -c '... $%s'",
                secret->name, secret->name);
}

static void add_binding(struct spec *spec, const struct rule *rule, const struct secret *secret) {
    PUSH(&spec->network.bindings,
         (struct binding){secret->name, secret->placeholder, secret->value, rule->value ? rule->value : "",
                          *rule->host, rule->exclusive == EXCLUSIVE_FALSE});
    if (!strings_contain(&spec->brokered, secret->name)) PUSH(&spec->brokered, secret->name);
}

static bool has_binding_for(const struct network_spec *network, const struct host_pattern *host) {
    EACH (binding, &network->bindings)
        if (host_pattern_covers(&binding->host, host)) return true;
    return false;
}

/* A host of `exclusive: true` must not take other credentials because its binding was dropped, its secret is
 * not set, or another binding admits them. */
static void keep_exclusive(struct spec *spec, const struct rule *rule) {
    struct network_spec *network = &spec->network;
    struct host_pattern both;
    EACH (binding, &network->bindings)
        if (host_pattern_meet(&binding->host, rule->host, &both)) binding->admits_others = false;
    if (network->mode == NETWORK_DELEGATED) return;
    EACH (pattern, &network->allowed) {
        if (!host_pattern_meet(pattern, rule->host, &both) || has_binding_for(network, &both) ||
            !is_reachable(network, &both))
            continue;
        PUSH(&network->denied, both);
        notes_add(&spec->gaps, DOMAIN_EGRESS,
                  "%s is closed: %s lets it take only %s, which is not brokered there",
                  host_pattern_text(&both), origin_text(&rule->origin), rule->variable);
        PUSH(&spec->warnings, spec->gaps.items[spec->gaps.count - 1].text);
    }
}

void lower_credentials(const struct lowering *lowering, const struct secrets *secrets,
                       struct diagnostics *found) {
    struct spec *spec = lowering->spec;
    spec->secrets = secrets;
    rules bound = {0};
    bool failed = found->error_count;
    EACH (rule, rules_of(lowering, LIST_BROKERED)) {
        const struct secret *secret = secrets_find(secrets, rule->variable);
        const char *problem = binding_problem(spec, rule, secret);
        if (!problem) {
            add_binding(spec, rule, secret);
            PUSH(&bound, *rule);
        } else if (rule->optional) {
            notes_add(&spec->gaps, DOMAIN_CREDENTIAL, "%s is not brokered: %s", rule->text, problem);
            if (secret) PUSH(&spec->warnings, spec->gaps.items[spec->gaps.count - 1].text);
        } else if (secret || !failed) {
            diagnose_error(found, &rule->origin, "cannot broker %s: %s", rule->text, problem);
        }
    }
    EACH (rule, &lowering->effective->exclusive) keep_exclusive(spec, rule);
    if (lowering->effective->exclusive.count && spec->network.mode == NETWORK_SHARED)
        diagnose_error(found, &lowering->effective->exclusive.items[0].origin,
                       "only the proxy can keep other credentials from this host; drop --no-proxy");
    EACH (secret, &secrets->found) forbid_copies(spec, secret, found);
    spec->network.roots = secrets->operator_roots.count ? secrets->operator_roots : secrets->system_roots;
    require_rules(lowering, CONTROL_BROKERED, "broker", &bound);
    if (require_broker(lowering, CONTROL_CREDENTIAL_BROKER, SETTING_CREDENTIAL_BROKER) && !bound.count &&
        !found->error_count)
        diagnose_error(
            found, &lowering->effective->settings[SETTING_CREDENTIAL_BROKER].origin,
            "credentials.posture is broker_required, but no secret is brokered; add --credential NAME@HOST");
}
