/* The sockets through which the tree reaches the proxy. */
#include "netns/setup/setup.h"
#include "netns/sockets.h"

static bool hand_over(enum door door, const struct address *address, uint16_t port, struct error *err) {
    const struct notice notice = {.kind = NOTICE_DOOR, .value = door};
    SCOPED_FD fd =
        socket_serve(door == DOOR_DNS ? SOCK_DGRAM : SOCK_STREAM, address, port, door == DOOR_TRANSPARENT);
    return (fd >= 0 && fd_send(PROXY_CHANNEL, &notice, sizeof notice, fd)) ||
           error_set(err, errno, "port %u", port);
}

/* On every address, so that names resolve whichever server a granted resolv.conf lists. */
static bool hand_over_dns(struct error *err) {
    const struct address any = address_of_v4((const uint8_t[4]){0});
    return hand_over(DOOR_DNS, &any, DNS_PORT, err);
}

bool open_tree_doors(struct setup *setup, struct error *err) {
    const struct address v4 = socket_loopback(AF_INET), v6 = socket_loopback(AF_INET6);
    EACH (port, &setup->host_ports)
        if (!hand_over(DOOR_HOST_PORT, &v4, *port, err) ||
            (!hand_over(DOOR_HOST_PORT, &v6, *port, err) && !socket_lacks_ipv6(err->errnum)))
            return false;
    return setup->transparent ? hand_over_dns(err) : hand_over(DOOR_EXPLICIT, &v4, PROXY_PORT, err);
}

bool open_gateway_doors(struct setup *setup, struct error *err) {
    const struct address v4 = address_of_v4((const uint8_t[4]){0}), v6 = {{0}};
    return hand_over_dns(err) && hand_over(DOOR_TRANSPARENT, &v4, PROXY_PORT, err) &&
           (!setup->ipv6 || hand_over(DOOR_TRANSPARENT, &v6, PROXY_PORT, err));
}
