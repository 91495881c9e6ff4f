#include "netns/proxy/access.h"

bool access_asks(const struct proxy *proxy) {
    return proxy->network.asks && proxy->on_question && !proxy->has_expired && !proxy->draining;
}

static bool needs_grant(const struct proxy *proxy, enum verdict verdict, struct once once) {
    return once.is_granted && proxy->network.asks &&
           (verdict == VERDICT_UNLISTED || verdict == VERDICT_GUARDED);
}

/* The result points into `entry`, and that into `to`. */
static struct network_spec allowing_only(const struct proxy *proxy, const struct endpoint *to,
                                         struct once once, struct host_pattern *entry) {
    struct network_spec network = proxy->network;
    *entry = endpoint_pattern(to);
    entry->reach = once.reach;
    network.allowed = (host_patterns){entry, 1, 1};
    return network;
}

enum verdict access_to_destination(const struct proxy *proxy, const struct endpoint *to, struct once once) {
    struct host_pattern entry;
    if (proxy->has_expired) return VERDICT_EXPIRED;
    const enum verdict verdict = egress_rule_on_destination(&proxy->network, to);
    if (!needs_grant(proxy, verdict, once)) return verdict;
    const struct network_spec granted = allowing_only(proxy, to, once, &entry);
    return egress_rule_on_destination(&granted, to);
}

enum verdict access_to_address(const struct proxy *proxy, const struct endpoint *to, struct once once,
                               const struct resolved *at) {
    struct host_pattern entry;
    if (!at->is_known) return VERDICT_ALLOWED;
    const enum verdict verdict = egress_rule_on_address(&proxy->network, to, &at->address, at->is_own);
    if (!needs_grant(proxy, verdict, once)) return verdict;
    const struct network_spec granted = allowing_only(proxy, to, once, &entry);
    return egress_rule_on_address(&granted, to, &at->address, at->is_own);
}

bool access_asks_about(const struct proxy *proxy, const struct endpoint *to) {
    const struct resolved at = {!*to->name, .address = to->address};
    return access_asks(proxy) &&
           access_to_address(proxy, to, (struct once){true, REACH_EXACT}, &at) == VERDICT_ALLOWED;
}

bool access_to_login(const struct proxy *proxy, const struct endpoint *to) {
    return !proxy->changed || network_has_login(proxy->changed, to);
}
