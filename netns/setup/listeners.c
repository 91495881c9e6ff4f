/* The sockets through which the tree reaches the proxy. */
#include "netns/setup/setup.h"
#include "netns/sockets.h"

static bool hand_over(enum listener_kind kind, const struct address *address, uint16_t port,
                      struct error *err) {
    const struct proxy_msg message = {.kind = PROXY_MSG_LISTENER, .value = kind};
    SCOPED_FD fd = socket_serve(kind == LISTENER_DNS ? SOCK_DGRAM : SOCK_STREAM, address, port,
                                kind == LISTENER_TRANSPARENT);
    return (fd >= 0 && fd_send(PROXY_CHANNEL, &message, sizeof message, fd)) ||
           error_set(err, errno, "port %u", port);
}

/* On every address, so that names resolve whichever server a granted resolv.conf lists. */
static bool hand_over_dns(struct error *err) {
    const struct address any = address_of_v4((const uint8_t[4]){0});
    return hand_over(LISTENER_DNS, &any, DNS_PORT, err);
}

bool open_sandbox_listeners(struct setup *setup, struct error *err) {
    const struct address v4 = socket_loopback(AF_INET), v6 = socket_loopback(AF_INET6);
    EACH (port, &setup->host_ports)
        if (!hand_over(LISTENER_HOST_PORT, &v4, *port, err) ||
            (!hand_over(LISTENER_HOST_PORT, &v6, *port, err) && !socket_lacks_ipv6(err->errnum)))
            return false;
    return setup->transparent ? hand_over_dns(err) : hand_over(LISTENER_EXPLICIT, &v4, PROXY_PORT, err);
}

bool open_gateway_listeners(struct setup *setup, struct error *err) {
    const struct address v4 = address_of_v4((const uint8_t[4]){0}), v6 = {{0}};
    return hand_over_dns(err) && hand_over(LISTENER_TRANSPARENT, &v4, PROXY_PORT, err) &&
           (!setup->ipv6 || hand_over(LISTENER_TRANSPARENT, &v6, PROXY_PORT, err));
}
