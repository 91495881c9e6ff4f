/* The sockets through which the sandbox reaches the proxy. */
#include "netns/setup/setup.h"
#include "netns/sockets.h"

static bool send_listener(enum listener_kind kind, const struct address *address, uint16_t port,
                          struct error *err) {
    const struct proxy_msg message = {.kind = PROXY_MSG_LISTENER, .value = kind};
    SCOPED_FD fd = socket_serve(kind == LISTENER_DNS ? SOCK_DGRAM : SOCK_STREAM, address, port,
                                kind == LISTENER_TRANSPARENT);
    return (fd >= 0 && fd_send(PROXY_CHANNEL, &message, sizeof message, fd)) ||
           error_set(err, errno, "port %u", port);
}

/* Binds the wildcard address, so that DNS works whichever name server resolv.conf lists. */
static bool send_dns_listener(struct error *err) {
    const struct address any = address_of_v4((const uint8_t[4]){0});
    return send_listener(LISTENER_DNS, &any, DNS_PORT, err);
}

bool open_sandbox_listeners(struct setup *setup, struct error *err) {
    const struct address v4 = socket_loopback(AF_INET), v6 = socket_loopback(AF_INET6);
    EACH (port, &setup->host_ports)
        if (!send_listener(LISTENER_HOST_PORT, &v4, *port, err) ||
            (!send_listener(LISTENER_HOST_PORT, &v6, *port, err) && !socket_lacks_ipv6(err->errnum)))
            return false;
    return setup->transparent ? send_dns_listener(err)
                              : send_listener(LISTENER_EXPLICIT, &v4, PROXY_PORT, err);
}

bool open_gateway_listeners(struct setup *setup, struct error *err) {
    const struct address v4 = address_of_v4((const uint8_t[4]){0}), v6 = {{0}};
    return send_dns_listener(err) && send_listener(LISTENER_TRANSPARENT, &v4, PROXY_PORT, err) &&
           (!setup->ipv6 || send_listener(LISTENER_TRANSPARENT, &v6, PROXY_PORT, err));
}
