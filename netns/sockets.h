/* Sockets by `struct address`. All are non-blocking and close on exec. */
#pragma once

#include "policy/net/endpoint.h"

#include <sys/socket.h>

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

socklen_t socket_address_of(const struct address *address, uint16_t port, union socket_address *out);
struct endpoint socket_endpoint_of(const union socket_address *address);
struct address socket_loopback(int family);
static inline int socket_family(const struct address *address) {
    return address_is_v4(address) ? AF_INET : AF_INET6;
}

/* Sets TCP_NODELAY and keepalive. Accepted sockets inherit them. */
void socket_tune(int fd);
/* Returns a bound socket, listening unless `type` is SOCK_DGRAM, or -1. With `transparent` (IP_TRANSPARENT)
 * it accepts connections to any address. */
int socket_serve(int type, const struct address *address, uint16_t port, bool transparent);
/* The same for TCP on loopback, on a port that the kernel picks. */
int socket_serve_any_port(uint16_t *port);
/* Listens on the loopback address of each family. `fds` gets -1 for one that the host lacks. */
enum { PUBLISHED_FAMILIES = 2 };
MUST_USE bool socket_publish(uint16_t port, int fds[PUBLISHED_FAMILIES]);
/* Makes a listening socket drop each SYN but those that a socket of socket_watch_syns sends. Recent kernels
 * want CAP_NET_ADMIN for that. */
MUST_USE bool socket_drop_unmarked_syns(int fd);
/* With no privilege, makes a listening socket drop all that has an ordinary TTL, or stop doing so. */
MUST_USE bool socket_set_dropping(int fd, int family, bool dropping);
/* A raw socket that gets a copy of the other SYNs and resets for `address`, and sends whole IP packets; or
 * -1. It takes CAP_NET_RAW and CAP_NET_ADMIN over the network namespace. */
int socket_watch_syns(const struct address *address);
bool socket_is_gateway(const struct address *address);
/* Whether a failure to bind to ::1 only means that the host has no IPv6. */
bool socket_lacks_ipv6(int errnum);
/* Closes it with a reset, so that its peer sees an error instead of end of file. */
void socket_reset(int fd);
