#include "backends/native/network.h"

#include "backends/common/egress.h"
#include "backends/linux/host.h"
#include "backends/linux/mediator/sockets.h"
#include "base/fd.h"
#include "netns/addresses.h"
#include "policy/lower/environment.h"

#include <fcntl.h>

/* The relay has its own descriptor of the channel, since a connect worker may outlast the proxy's client. */
bool native_network_open_relay(struct linux_sandbox *sandbox, const struct proxy_client *proxy,
                               struct error *err) {
    struct relay *relay = &sandbox->mediator.sockets->relay;
    SCOPED_FD fd_channel = fcntl(proxy->fd_channel, F_DUPFD_CLOEXEC, 0);
    if (fd_channel >= 0) relay->listener = socket_serve_any_port(&relay->port);
    if (relay->listener < 0) return error_set(err, errno, "listen on loopback, for the way to the proxy");
    relay->fd_channel = fd_take(&fd_channel);
    return true;
}

static bool may_get_a_proxy(const struct sandbox_request *request) {
    const struct linux_host *host = linux_host_of(request->capabilities);
    return request->services->egress_mode == EGRESS_CLOSED && !request->spec->invocation.no_proxy &&
           !host->listener_problem && !host->container.is_container;
}

/* A run with no proxy gets no HTTPS_PROXY: its clients would fail with the proxy's address, and nothing would
 * show which host they wanted. */
void native_network_announce(const struct sandbox_request *request, strings *environment) {
    const enum egress_mode mode = request->services->egress_mode;
    char text[ENDPOINT_TEXT_SIZE];
    if (mode == EGRESS_DELEGATED)
        egress_announce(environment, endpoint_text(&request->spec->invocation.proxy, text));
    if (mode == EGRESS_MEDIATED) egress_announce(environment, text_format(GATEWAY_V4 ":%d", PROXY_PORT));
    if (mode != EGRESS_MEDIATED && !may_get_a_proxy(request)) return;
    /* With no search list, resolvers would make one from the host's name. */
    environment_set(environment, "LOCALDOMAIN", ".");
    environment_set(environment, "RES_OPTIONS", "use-vc");
}

static bool connect_proxy(struct sandbox *base, struct proxy_client *proxy,
                          const struct network_spec *network, struct error *err) {
    struct linux_sandbox *sandbox = linux_sandbox_of(base);
    const char *problem = linux_host_of(sandbox->request->capabilities)->listener_problem;
    (void)network;
    if (problem) return error_set(err, 0, "%s", problem);
    return proxy_client_open_fd_channel(proxy, err) && native_network_open_relay(sandbox, proxy, err);
}

static bool is_port_taken(struct sandbox *base, uint16_t port) {
    const struct listen_table *table = &linux_sandbox_of(base)->mediator.sockets->table;
    const struct endpoint v4 = {.address = socket_loopback(AF_INET), .port = port},
                          v6 = {.address = socket_loopback(AF_INET6), .port = port};
    return listen_table_others_port(table, &v4) || listen_table_others_port(table, &v6);
}

const struct network_hooks native_network_hooks = {connect_proxy, .is_port_taken = is_port_taken};
