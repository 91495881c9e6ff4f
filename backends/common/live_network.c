#include "backends/common/live_network.h"

#include "base/fd.h"
#include "netns/sockets.h"

#include <linux/netlink.h>

typedef VEC(struct published_socket {
    struct published port;
    int fd;
}) published_sockets;

static void close_all(published_sockets *sockets) {
    EACH (socket, sockets) fd_drop(&socket->fd);
}

/* The proxy is confined, and cannot bind. */
static bool bind_port(struct published port, published_sockets *out) {
    int fds[PUBLISHED_FAMILIES];
    if (!socket_publish(port.outside, fds)) return false;
    for (size_t i = 0; i < COUNT(fds); i++)
        if (fds[i] >= 0) PUSH(out, (struct published_socket){port, fds[i]});
    return true;
}

static bool open_ports(const struct services *services, const struct network_spec *wanted,
                       const struct network_spec *relayed, published_sockets *out, struct error *err) {
    const struct network_hooks *hooks = services->network_hooks;
    EACH (port, &wanted->published) {
        if (network_publishes(&services->ports, *port)) continue;
        if (!hooks)
            return error_set(err, 0,
                             "this backend cannot publish a port during a run; start it with --publish");
        const int failure = network_publishes(relayed, *port) ? (bind_port(*port, out) ? 0 : errno)
                            : hooks->is_port_taken && hooks->is_port_taken(services->sandbox, port->outside)
                                ? EADDRINUSE
                                : 0;
        if (failure)
            return error_set(err, 0,
                             "publish the host's port %u: %s; choose another, as in aasm publish %u:%u",
                             port->outside, strerror(failure), port->outside % 10000 + 10000, port->inside);
    }
    return true;
}

static void reap_helper(void *owner) {
    struct services *services = owner;
    loop_cancel(&services->helper_source);
    process_wait(&services->proxy->spent, NULL);
}

/* Until it is reaped, aasm-netns counts against the sandbox's RLIMIT_NPROC. */
static void reap_helper_later(struct services *services) {
    const struct process *spent = &services->proxy->spent;
    loop_when_readable(services->loop, &services->helper_source, spent->pid ? spent->pidfd : -1, reap_helper,
                       services);
}

/* The program's trust store and placeholders were fixed at the launch, so this proxy ends no TLS. */
static bool start_proxy(struct services *services, enum egress_mode mode, const struct network_spec *network,
                        struct error *err) {
    struct network_spec settings = settings_without_secrets(network);
    if (!services->network_hooks)
        return error_set(err, 0,
                         "this backend cannot give a network to a run that began with none; start it with "
                         "--ask or --allow-host, or with --isolation-backend aasm-ns");
    if (network->rules.count)
        return error_set(err, 0, "a run can hold request rules only from its launch; pass --allow-host");
    settings.published.count = settings.bindings.count = 0;
    settings.login = (struct login_spec){0};
    settings.resets_unreachable = services->network.resets_unreachable;
    if (!proxy_client_begin(&services->own_proxy, &settings, err) ||
        !services->network_hooks->connect(services->sandbox, &services->own_proxy, network, err)) {
        proxy_client_end(&services->own_proxy);
        return error_wrap(err, "give the run a network (to have one from its launch, pass --allow-host)");
    }
    services->egress_mode = mode;
    services_adopt_proxy(services, &services->own_proxy);
    services_watch_proxy(services);
    return true;
}

static bool prepare_proxy(struct services *services, enum egress_mode mode,
                          const struct network_spec *network, struct error *err) {
    const struct network_hooks *hooks = services->network_hooks;
    bool is_prepared = !services->proxy
                           ? start_proxy(services, mode, network, err)
                           : !hooks || !hooks->extend || hooks->extend(services->sandbox, network, err);
    if (services->proxy) reap_helper_later(services);
    return is_prepared;
}

static bool send_ports(struct proxy_client *proxy, const published_sockets *sockets) {
    SCOPED_FD diag = sockets->count
                         ? socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)
                         : -1;
    if (diag >= 0 && !proxy_client_send(proxy, &(struct proxy_msg){.kind = PROXY_MSG_SOCK_DIAG}, diag))
        return false;
    EACH (socket, sockets)
        if (!proxy_client_send(proxy, &(struct proxy_msg){PROXY_MSG_PUBLISH, .port = socket->port},
                               socket->fd))
            return false;
    return true;
}

/* A container's proxy has the upstream proxy of the runtime's environment, which is not ours, and may relay
 * other ports than ours would. */
static bool send_rules(const struct services *services, const struct network_spec *network) {
    struct network_spec sent = settings_without_secrets(network);
    if (services->proxy != &services->own_proxy) sent.upstream_proxies = (struct upstream_proxies){0};
    sent.published = services->ports.published;
    SCOPED_FD sealed = bytes_seal(settings_encode(&sent));
    return sealed >= 0 &&
           proxy_client_send(services->proxy, &(struct proxy_msg){.kind = PROXY_MSG_RULES}, sealed);
}

static void keep_ports(struct services *services, const struct network_spec *wanted) {
    struct network_spec ports = {.valid_until = wanted->valid_until};
    struct arena earlier = services->ports_arena;
    services->ports_arena = (struct arena){0};
    ARENA_USE(&services->ports_arena);
    EACH (port, &wanted->host_ports) PUSH(&ports.host_ports, *port);
    EACH (port, &wanted->published) PUSH(&ports.published, *port);
    services->ports = ports;
    arena_free(&earlier);
}

void services_end_change(struct services *services, const struct error *failure) {
    network_change_handler *on_done = services->on_changed;
    services->on_changed = NULL;
    loop_cancel(&services->change_source);
    if (on_done) on_done(services->change_owner, failure);
}

static void end_proxy(void *owner) {
    struct services *services = owner;
    loop_cancel(&services->proxy_source);
    proxy_client_abort(services->proxy);
}

static bool check_proxy(const struct services *services, struct error *err) {
    if (services->egress_mode == EGRESS_SHARED || services->egress_mode == EGRESS_DELEGATED)
        return error_set(err, 0, "this run has no proxy of its own; start it without --proxy or --no-proxy");
    return !services->proxy || services->proxy->channel >= 0 ||
           error_set(err, 0, "this run has no proxy that it can tell; start it again");
}

void services_change_network(struct services *services, const struct network_change *change) {
    ARENA_SCOPE;
    __attribute__((cleanup(close_all))) published_sockets sockets = {0};
    const enum egress_mode mode = services->proxy ? services->egress_mode : change->capabilities->egress_mode;
    const struct network_spec network = services_network_for_proxy(change->network, mode, change->plan);
    const bool stays_closed =
        !services->proxy && (mode == EGRESS_CLOSED || !network_grants_anything(change->network));
    struct error err;
    if (!services->loop) return;
    bool is_prepared = check_proxy(services, &err) &&
                       (stays_closed || (open_ports(services, change->network, &network, &sockets, &err) &&
                                         prepare_proxy(services, mode, &network, &err)));
    if (!is_prepared || stays_closed) {
        close_all(&sockets);
        change->on_done(change->owner, is_prepared ? NULL : &err);
        return;
    }
    keep_ports(services, change->network);
    services->on_changed = change->on_done;
    services->change_owner = change->owner;
    loop_after(services->loop, &services->change_source, PROXY_REPLY_SECONDS * 1000, end_proxy, services);
    if (!send_ports(services->proxy, &sockets) || !send_rules(services, &network)) end_proxy(services);
}

void services_answer(struct services *services, uint32_t question, const struct host_pattern *allowed) {
    ARENA_SCOPE;
    struct proxy_msg message = {PROXY_MSG_ANSWER, question, .answer.reach = allowed ? allowed->reach : 0};
    const char *entry = allowed ? host_pattern_text(allowed) : "";
    if (!services->loop || !services->proxy || services->proxy->channel < 0) return;
    if (strlen(entry) < sizeof message.answer.entry) memcpy(message.answer.entry, entry, strlen(entry) + 1);
    if (!proxy_client_send(services->proxy, &message, -1)) end_proxy(services);
}
