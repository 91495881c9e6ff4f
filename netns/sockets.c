#include "netns/sockets.h"

#include "base/fd.h"

#include <netinet/tcp.h>

enum { KEEPALIVE_SECONDS = 60 };

socklen_t socket_address_of(const struct address *address, uint16_t port, union socket_address *out) {
    if (address_is_v4(address)) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&out->v4.sin_addr, address->bytes + MAPPED_BITS / 8, sizeof out->v4.sin_addr);
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&out->v6.sin6_addr, address->bytes, sizeof out->v6.sin6_addr);
    return sizeof out->v6;
}

struct endpoint socket_endpoint_of(const union socket_address *address) {
    if (address->any.sa_family == AF_INET)
        return (struct endpoint){.address = address_of_v4(&address->v4.sin_addr),
                                 .port = ntohs(address->v4.sin_port)};
    struct endpoint endpoint = {.port = ntohs(address->v6.sin6_port)};
    memcpy(endpoint.address.bytes, &address->v6.sin6_addr, sizeof endpoint.address.bytes);
    return endpoint;
}

struct address socket_loopback(int family) {
    return family == AF_INET ? address_of_v4((const uint8_t[]){127, 0, 0, 1}) : (struct address){{[15] = 1}};
}

static bool set(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

void socket_tune(int fd) {
    set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static bool make_transparent(int fd, bool v4) {
    if (v4) return set(fd, IPPROTO_IP, IP_TRANSPARENT, 1);
    return set(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, 1) && set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
}

int socket_serve(int type, const struct address *address, uint16_t port, bool transparent) {
    union socket_address where;
    socklen_t size = socket_address_of(address, port, &where);
    bool stream = type == SOCK_STREAM;
    SCOPED_FD fd = socket(where.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return -1;
    if (stream) socket_tune(fd);
    if (stream && !set(fd, SOL_SOCKET, SO_REUSEADDR, 1)) return -1;
    if (!stream && !set(fd, IPPROTO_IP, IP_PKTINFO, 1)) return -1;
    if (transparent && !make_transparent(fd, address_is_v4(address))) return -1;
    if (bind(fd, &where.any, size) < 0) return -1;
    if (stream && listen(fd, SOMAXCONN) < 0) return -1;
    return fd_take(&fd);
}

int socket_serve_any_port(uint16_t *port) {
    const struct address loopback = socket_loopback(AF_INET);
    union socket_address bound = {0};
    SCOPED_FD fd = socket_serve(SOCK_STREAM, &loopback, 0, false);
    if (fd < 0 || getsockname(fd, &bound.any, &(socklen_t){sizeof bound}) < 0) return -1;
    *port = socket_endpoint_of(&bound).port;
    return fd_take(&fd);
}

bool socket_lacks_ipv6(int errnum) { return errnum == EAFNOSUPPORT || errnum == EADDRNOTAVAIL; }

void socket_reset(int fd) {
    const struct linger at_once = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close(fd);
}
