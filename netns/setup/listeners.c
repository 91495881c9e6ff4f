/* The sockets through which the sandbox reaches the proxy. */
#include "netns/setup/setup.h"
#include "netns/sockets.h"

static bool send_socket(enum listener_kind kind, int fd) {
    const struct proxy_msg message = {.kind = PROXY_MSG_LISTENER, .value = kind};
    return fd >= 0 && fd_send(PROXY_CHANNEL, &message, sizeof message, fd);
}

static bool send_listener(enum listener_kind kind, const struct address *address, uint16_t port,
                          struct error *err) {
    bool waits_for_proxy = kind == LISTENER_TRANSPARENT || kind == LISTENER_HOST_PORT;
    SCOPED_FD fd = socket_serve(kind == LISTENER_DNS ? SOCK_DGRAM : SOCK_STREAM, address, port,
                                kind == LISTENER_TRANSPARENT);
    return (fd >= 0 && (!waits_for_proxy || socket_drop_unmarked_syns(fd)) && send_socket(kind, fd)) ||
           error_set(err, errno, "port %u", port);
}

static bool send_raw_socket(enum listener_kind kind, const struct address *address, struct error *err) {
    SCOPED_FD fd = socket_watch_syns(address);
    return send_socket(kind, fd) || error_set(err, errno, "raw socket");
}

static bool open_host_ports(const struct setup *setup, int family, struct error *err) {
    const struct address loopback = socket_loopback(family);
    EACH (port, &setup->host_ports)
        if (!send_listener(LISTENER_HOST_PORT, &loopback, *port, err)) return false;
    return !setup->host_ports.count || send_raw_socket(LISTENER_HOST_PORT_SYNS, &loopback, err);
}

static bool open_transparent(const struct address *any, struct error *err) {
    return send_listener(LISTENER_TRANSPARENT, any, PROXY_PORT, err) &&
           send_raw_socket(LISTENER_GATEWAY_SYNS, any, err);
}

/* Binds the wildcard address, so that DNS works whichever name server resolv.conf lists. */
static bool send_dns_listener(struct error *err) {
    const struct address any = address_of_v4((const uint8_t[4]){0});
    return send_listener(LISTENER_DNS, &any, DNS_PORT, err);
}

bool open_sandbox_listeners(struct setup *setup, struct error *err) {
    const struct address v4 = socket_loopback(AF_INET);
    if (!open_host_ports(setup, AF_INET, err)) return false;
    if (!open_host_ports(setup, AF_INET6, err) && !socket_lacks_ipv6(err->errnum)) return false;
    return setup->transparent ? send_dns_listener(err)
                              : send_listener(LISTENER_EXPLICIT, &v4, PROXY_PORT, err);
}

bool open_gateway_listeners(struct setup *setup, struct error *err) {
    const struct address v4 = address_of_v4((const uint8_t[4]){0}), v6 = {{0}};
    if (!setup->extends && (!send_dns_listener(err) || !open_transparent(&v4, err))) return false;
    return !setup->ipv6 || open_transparent(&v6, err);
}
