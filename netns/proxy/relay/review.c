#include "netns/proxy/relay/review.h"

#include "netns/sockets.h"

static bool is_still_published(const struct connection *connection) {
    union socket_address local = {0};
    return getsockname(connection->outer.fd, &local.any, &(socklen_t){sizeof local}) == 0 &&
           network_publishes(&connection->proxy->network,
                             (struct published){socket_endpoint_of(&local).port, connection->to.port});
}

/* A secret may wait in its buffers, and a stream that one has opened goes on with its authority. */
static bool has_lost_a_secret(const struct connection *connection, const struct network_spec *before) {
    const struct network_spec *now = connection->proxy->changed;
    const struct endpoint *to = &connection->to;
    if (!connection->session || connection->start != START_TLS) return false;
    EACH (binding, &before->bindings)
        if (*binding->name && network_binds(binding, to) && !network_has_binding(now, binding)) return true;
    return network_has_login(before, to) && !network_has_login(now, to);
}

static enum verdict verdict_now(const struct connection *connection) {
    const struct proxy *proxy = connection->proxy;
    enum verdict verdict = access_to_destination(proxy, &connection->to, connection->once);
    if (verdict == VERDICT_ALLOWED)
        verdict = access_to_address(proxy, &connection->to, connection->once, &connection->resolved);
    if (verdict == VERDICT_ALLOWED && *connection->claimed.name &&
        endpoint_find(&proxy->network.denied, &connection->claimed))
        return VERDICT_DENYLIST;
    return verdict;
}

const char *review_connection(const struct connection *connection, const struct network_spec *before) {
    if (connection->proxy->has_expired) return RULES_EXPIRED;
    if (connection->role == ROLE_PUBLISHED)
        return is_still_published(connection) ? NULL : "that port is no longer published";
    if (verdict_now(connection) != VERDICT_ALLOWED) return "it is no longer allowed";
    return has_lost_a_secret(connection, before) ? "a secret is no longer bound to it" : NULL;
}
