#include "policy/net/egress.h"

const char *const verdict_tokens[] = {VERDICTS(AS_TOKEN)};

enum verdict egress_rule_on_name(const struct network_spec *network, const struct endpoint *name) {
    struct endpoint to = *name;
    enum verdict verdict = VERDICT_UNLISTED;
    to.port = 0;
    if (endpoint_find(&network->denied, &to)) return VERDICT_DENYLIST;
    struct host_pattern wanted = endpoint_pattern(&to);
    EACH (pattern, &network->allowed) {
        to.port = wanted.port = pattern->port;
        if (!host_pattern_covers(pattern, &wanted)) continue;
        if (!endpoint_find(&network->denied, &to)) return VERDICT_ALLOWED;
        verdict = VERDICT_DENYLIST;
    }
    return verdict;
}

bool egress_is_host_port(const struct network_spec *network, const struct endpoint *to) {
    static const uint8_t first[] = {127, 0, 0, 1};
    const struct address v4 = address_of_v4(first);
    bool localhost = *to->name                     ? text_equal(to->name, "localhost")
                     : address_is_v4(&to->address) ? address_within(&to->address, &v4, ADDRESS_BITS)
                                                   : address_is_loopback(&to->address);
    return localhost && network_has_host_port(network, to->port);
}

/* The greatest reach among the allowlist entries that cover `to`. */
static enum reach listed_reach(const struct network_spec *network, const struct endpoint *to) {
    struct host_pattern wanted = endpoint_pattern(to);
    enum reach reach = REACH_PUBLIC;
    EACH (pattern, &network->allowed)
        if (pattern->reach > reach && host_pattern_covers(pattern, &wanted)) reach = pattern->reach;
    return reach;
}

enum verdict egress_rule_on_destination(const struct network_spec *network, const struct endpoint *to) {
    if (endpoint_find(&network->denied, to)) return VERDICT_DENYLIST;
    if (egress_is_host_port(network, to)) return VERDICT_ALLOWED;
    if (!endpoint_find(&network->allowed, to)) return VERDICT_UNLISTED;
    struct host_pattern wanted = endpoint_pattern(to);
    enum reach needed = *to->name ? host_pattern_needs(&wanted) : REACH_PUBLIC;
    return needed == REACH_PUBLIC || listed_reach(network, to) >= needed ? VERDICT_ALLOWED : VERDICT_GUARDED;
}

const struct address *egress_pin(const struct network_spec *network, const char *name) {
    EACH (pin, &network->pins)
        if (text_equal(pin->name, name)) return &pin->address;
    return NULL;
}

static enum reach granted_reach(const struct network_spec *network, const struct endpoint *to,
                                const struct endpoint *at) {
    const struct address *pin = egress_pin(network, to->name);
    bool pinned = pin && address_within(pin, &at->address, ADDRESS_BITS);
    bool forwarded = egress_is_host_port(network, to) && egress_is_host_port(network, at);
    enum reach listed = listed_reach(network, at);
    return (pinned || forwarded) && listed < REACH_PRIVATE ? REACH_PRIVATE : listed;
}

enum verdict egress_rule_on_address(const struct network_spec *network, const struct endpoint *to,
                                    const struct address *address, bool own) {
    const struct endpoint at = {.address = *address, .port = to->port},
                          unwrapped = {.address = address_unwrapped(address), .port = to->port};
    enum reach needed = address_needs(address);
    if (endpoint_find(&network->denied, &at) || endpoint_find(&network->denied, &unwrapped))
        return VERDICT_DENYLIST;
    if (own && needed == REACH_PUBLIC) needed = REACH_PRIVATE;
    return needed == REACH_PUBLIC || granted_reach(network, to, &at) >= needed ? VERDICT_ALLOWED
                                                                               : VERDICT_GUARDED;
}

enum verdict egress_rule_on_claim(const struct network_spec *network, const struct endpoint *to,
                                  const struct endpoint *asked, enum verdict mismatch) {
    struct endpoint claimed = *asked;
    claimed.port = to->port;
    if (*to->name && !egress_is_host_port(network, to))
        return endpoint_same_host(to, asked) ? VERDICT_ALLOWED : mismatch;
    /* An address was allowed, with whatever names it serves, but for those whose requests are to be read. */
    if (*asked->name && !endpoint_same_host(to, asked) && network_must_intercept(network, &claimed))
        return mismatch;
    return endpoint_find(&network->denied, &claimed) ? VERDICT_DENYLIST : VERDICT_ALLOWED;
}
