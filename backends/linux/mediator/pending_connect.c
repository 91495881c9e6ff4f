#include "backends/linux/mediator/pending_connect.h"

#include "base/fd.h"
#include "base/os/clock.h"

#include <fcntl.h>
#include <poll.h>

enum { OPEN_MILLISECONDS = 5000, REPEAT_MARGIN_MILLISECONDS = 2000 };

static bool share_port(int fd) {
    return setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)) == 0;
}

/* Sets `*port` if it is 0. */
static int bound_socket(uint16_t *port) {
    const struct address loopback = socket_loopback(AF_INET);
    union socket_address address;
    socklen_t size = socket_address_of(&loopback, *port, &address);
    SCOPED_FD fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !share_port(fd) || bind(fd, &address.any, size) < 0) return -1;
    if (getsockname(fd, &address.any, &size) < 0) return -1;
    *port = socket_endpoint_of(&address).port;
    return fd_take(&fd);
}

static const struct sockaddr *with_port(union socket_address *address, uint16_t port) {
    *(address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port) = htons(port);
    return &address->any;
}

static bool send_syn(int socket, const struct sockaddr *to, socklen_t size) {
    int flags = fcntl(socket, F_GETFL);
    /* The program may have chosen the one TTL that the listener does not drop. */
    setsockopt(socket, IPPROTO_IP, IP_TTL, &(int){-1}, sizeof(int));
    if (flags < 0 || fcntl(socket, F_SETFL, flags | O_NONBLOCK) < 0) return false;
    bool sent = connect(socket, to, size) < 0 && errno == EINPROGRESS;
    return fcntl(socket, F_SETFL, flags) == 0 && sent;
}

bool pending_connect_begin(struct pending_connect *pending, int socket, union socket_address loopback,
                           socklen_t size) {
    uint16_t port = 0;
    pending->begun = clock_milliseconds();
    if ((pending->reservation = bound_socket(&pending->client_port)) < 0) return false;
    if ((pending->peer = bound_socket(&port)) < 0 || (pending->listener = bound_socket(&port)) < 0)
        return false;
    if (!socket_set_dropping(pending->listener, AF_INET, true) || listen(pending->listener, 1) < 0)
        return false;
    if (!share_port(socket) || bind(socket, with_port(&loopback, pending->client_port), size) < 0)
        return false;
    return send_syn(socket, with_port(&loopback, port), size);
}

bool pending_connect_complete(struct pending_connect *pending) {
    const struct address loopback = socket_loopback(AF_INET);
    union socket_address client;
    socklen_t size = socket_address_of(&loopback, pending->client_port, &client);
    struct pollfd connected = {pending->peer, POLLOUT, 0};
    socket_tune(pending->peer);
    if (connect(pending->peer, &client.any, size) < 0 && errno != EINPROGRESS) return false;
    return poll(&connected, 1, OPEN_MILLISECONDS) == 1 && !(connected.revents & POLLERR);
}

/* `peer` keeps the port from other servers until the next SYN. TCP at most doubles its wait each time. */
void pending_connect_refuse(struct pending_connect *pending) {
    fd_drop(&pending->listener);
    fd_drop(&pending->reservation);
    poll(NULL, 0, (int)(clock_milliseconds() - pending->begun) + REPEAT_MARGIN_MILLISECONDS);
}

void pending_connect_release(struct pending_connect *pending) {
    fd_drop(&pending->listener);
    fd_drop(&pending->peer);
    fd_drop(&pending->reservation);
}
