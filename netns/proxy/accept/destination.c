#include "netns/proxy/accept/destination.h"

#include "netns/addresses.h"
#include "netns/proxy/dns/server.h"
#include "netns/proxy/relay/lifecycle.h"
#include "netns/sockets.h"

struct destination destination_of(const struct proxy *proxy, const struct endpoint *dialled) {
    struct destination found = {
        DESTINATION_SERVER, ROLE_TRANSPARENT, {.address = dialled->address, .port = dialled->port}};
    const char *name = fake_ip_find(&proxy->fake_ips, &dialled->address);
    if (!name) name = fake_ip_find(&proxy->unlisted_fake_ips, &dialled->address);
    bool gateway = socket_is_gateway(&dialled->address);
    if (egress_is_host_port(&proxy->at_launch, &found.to)) {
        found.role = ROLE_HOST_PORT;
        found.to = (struct endpoint){"localhost", .port = dialled->port};
    } else if (name) {
        memcpy(found.to.name, name, strlen(name) + 1);
    } else if (gateway && dialled->port == DNS_PORT) {
        found.kind = DESTINATION_DNS;
    } else if (gateway && dialled->port == PROXY_PORT) {
        found.kind = DESTINATION_PROXY;
    } else if (gateway || fake_ip_is_synthetic(&dialled->address)) {
        found.kind = DESTINATION_NONE;
        proxy_note(proxy, SUBJECT_CONNECTION, VERDICT_UNLISTED, &found.to,
                   "that address is aasm's own, and stands for no name");
    }
    return found;
}

void destination_serve(struct proxy *proxy, const struct endpoint *dialled, int fd) {
    const struct destination found = destination_of(proxy, dialled);
    switch (found.kind) {
    case DESTINATION_NONE: socket_reset(fd); break;
    case DESTINATION_DNS: dns_server_stream(proxy, fd); break;
    case DESTINATION_PROXY: connection_open(proxy, fd, ROLE_CONNECT, NULL); break;
    case DESTINATION_SERVER: connection_open(proxy, fd, found.role, &found.to); break;
    }
}
