#include "policy/net/network_spec.h"

_Static_assert(SETTING_CONNECT_RATE - SETTING_CONCURRENT == CEILING_RATE, "one setting for each ceiling");

static host_patterns patterns_of(const struct document *effective, enum list_id id) {
    host_patterns patterns = {0};
    EACH (rule, &effective->lists[id].rules) PUSH(&patterns, *rule->host);
    return patterns;
}

static uint16_t port_at(const char *text) { return (uint16_t)strtoul(text, NULL, 10); }

static void add_outbound(const struct document *effective, struct network_spec *network) {
    network->allowed = patterns_of(effective, LIST_HOSTS);
    network->denied = patterns_of(effective, LIST_HOSTS_DENY);
    EACH (rule, &effective->lists[LIST_HOST_PORTS].rules) PUSH(&network->host_ports, port_at(rule->text));
    EACH (rule, &effective->lists[LIST_PINS].rules) {
        struct pin pin = {.name = rule->text};
        if (address_parse(rule->value, &pin.address)) PUSH(&network->pins, pin);
    }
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
    return network->allowed.count || network->host_ports.count || network->published.count;
}

bool network_has_host_port(const struct network_spec *network, uint16_t port) {
    EACH (granted, &network->host_ports)
        if (*granted == port) return true;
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
