#include "policy/net/network_spec.h"

_Static_assert(SETTING_CONNECT_RATE - SETTING_CONCURRENT == CEILING_RATE, "one setting for each ceiling");

static host_patterns patterns_of(const struct document *effective, enum list_id id) {
    host_patterns patterns = {0};
    EACH (rule, &effective->lists[id].rules) PUSH(&patterns, *rule->host);
    return patterns;
}

static uint16_t port_at(const char *text) { return (uint16_t)strtoul(text, NULL, 10); }

static const char *origin_in_words(const struct origin *origin) {
    if (origin->author == BY_FLAG) return "the command line";
    if (!origin->source) return "the policy";
    return text_after(origin->source, "profile ") ? text_format("the %s", origin->source) : origin->source;
}

/* An allowed address or host port may serve the host under its name. */
static bool may_reach(const struct network_spec *network, const struct host_pattern *host) {
    EACH (pattern, &network->allowed)
        if (pattern->kind == HOST_RANGE || host_pattern_meet(pattern, host, &(struct host_pattern){0}))
            return true;
    return network->host_ports.count || network->asks;
}

/* A rule on a host that cannot be reached is left out, so that the run does not set up TLS for nothing. */
static void add_request_rules(const struct document *effective, struct network_spec *network) {
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++)
        EACH (rule, &effective->lists[id].rules) {
            struct request_rule lowered = *rule->request;
            lowered.tier = rule->tier;
            lowered.takes_flags = rule->takes_flags;
            lowered.origin = origin_in_words(&rule->origin);
            if (may_reach(network, rule->host)) PUSH(&network->rules, lowered);
        }
}

static void add_outbound(const struct document *effective, struct network_spec *network) {
    network->allowed = patterns_of(effective, LIST_HOSTS);
    network->denied = patterns_of(effective, LIST_HOSTS_DENY);
    EACH (rule, &effective->lists[LIST_HOST_PORTS].rules) PUSH(&network->host_ports, port_at(rule->text));
    EACH (rule, &effective->lists[LIST_PINS].rules) {
        struct pin pin = {.name = rule->text};
        if (address_parse(rule->value, &pin.address)) PUSH(&network->pins, pin);
    }
    network->asks = effective->settings[SETTING_ASK].value != 0;
    add_request_rules(effective, network);
}

struct network_spec network_of(const struct document *effective) {
    struct network_spec network = {0};
    if (!document_restricts(effective, "network_outbound")) add_outbound(effective, &network);
    if (!document_restricts(effective, "network_inbound"))
        EACH (rule, &effective->lists[LIST_PUBLISH].rules)
            PUSH(&network.published,
                 (struct published){port_at(rule->text), port_at(strchr(rule->text, ':') + 1)});
    for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++)
        network.ceilings[ceiling] = effective->settings[SETTING_CONCURRENT + (int)ceiling].value;
    return network;
}

bool network_grants_anything(const struct network_spec *network) {
    return network->allowed.count || network->asks || network->host_ports.count || network->published.count;
}

bool network_has_host_port(const struct network_spec *network, uint16_t port) {
    EACH (granted, &network->host_ports)
        if (*granted == port) return true;
    return false;
}

bool network_publishes(const struct network_spec *network, struct published port) {
    EACH (other, &network->published)
        if (other->outside == port.outside && other->inside == port.inside) return true;
    return false;
}

bool network_has_binding(const struct network_spec *network, const struct binding *binding) {
    EACH (other, &network->bindings)
        if (text_equal(other->name, binding->name) && host_pattern_covers(&other->host, &binding->host))
            return true;
    return false;
}

bool network_allows_everything(const struct network_spec *network) {
    EACH (pattern, &network->allowed)
        if (pattern->kind == HOST_ANY && !pattern->port) return true;
    return false;
}

bool network_names_ipv6(const struct network_spec *network) {
    EACH (pattern, &network->allowed)
        if (pattern->kind == HOST_RANGE && !address_is_v4(&pattern->address)) return true;
    return false;
}

bool network_binds(const struct binding *binding, const struct endpoint *to) {
    struct host_pattern wanted = endpoint_pattern(to);
    return host_pattern_covers(&binding->host, &wanted);
}

bool network_is_bound(const struct network_spec *network, const struct endpoint *to) {
    EACH (binding, &network->bindings)
        if (network_binds(binding, to)) return true;
    return false;
}

bool network_has_login(const struct network_spec *network, const struct endpoint *to) {
    if (!network->login.store || !*network->login.store) return false;
    EACH (binding, &network->bindings)
        if (!*binding->name && network_binds(binding, to)) return true;
    return false;
}

bool network_has_key(const struct network_spec *network, const struct endpoint *to) {
    EACH (binding, &network->bindings)
        if (*binding->name && network_binds(binding, to)) return true;
    return false;
}

bool network_is_exclusive(const struct network_spec *network, const struct endpoint *to) {
    EACH (binding, &network->bindings)
        if (binding->admits_others && network_binds(binding, to)) return false;
    return network_is_bound(network, to);
}

bool network_rule_governs(const struct request_rule *rule, const struct endpoint *to) {
    struct host_pattern wanted = endpoint_pattern(to);
    return (rule->host.port || to->port != SSH_PORT) && host_pattern_covers(&rule->host, &wanted);
}

bool network_has_rules(const struct network_spec *network, const struct endpoint *to) {
    EACH (rule, &network->rules)
        if (network_rule_governs(rule, to)) return true;
    return false;
}

bool network_intercepts(const struct network_spec *network, const struct endpoint *to) {
    return network_is_bound(network, to) || network_has_rules(network, to);
}

/* A binding with no port leaves the host's other protocols alone, on the ports that are not the web's. */
bool network_must_intercept(const struct network_spec *network, const struct endpoint *to) {
    bool is_for_http = to->port == PORT_OF_HTTP || to->port == PORT_OF_HTTPS;
    EACH (binding, &network->bindings) is_for_http |= binding->host.port && network_binds(binding, to);
    return network_has_rules(network, to) || (is_for_http && network_is_exclusive(network, to));
}

bool network_intercepts_any(const struct network_spec *network) {
    return network->bindings.count || network->rules.count;
}

host_patterns network_intercepted_hosts(const struct network_spec *network) {
    host_patterns hosts = {0};
    EACH (binding, &network->bindings) PUSH(&hosts, binding->host);
    EACH (rule, &network->rules) PUSH(&hosts, rule->host);
    return hosts;
}
