#include "backends/guest/ports.h"

#include "base/fd.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum { CONNECTION = STREAM_READS | STREAM_WRITES | STREAM_HALF_CLOSES };
/* The rest are left for sessions. */
enum { MAX_CONNECTIONS = MAX_STREAMS / 2 };

static const sa_family_t families[] = {AF_INET, AF_INET6};

union loopback {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static union loopback loopback(sa_family_t family, uint16_t port) {
    if (family == AF_INET6)
        return (union loopback){.v6 = {AF_INET6, htons(port), .sin6_addr = in6addr_loopback}};
    return (union loopback){.v4 = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}}};
}

/* The host may have no IPv6. */
bool ports_listen(struct ports *ports, uint16_t port) {
    for (size_t i = 0; i < ports->count; i++)
        if (ports->listeners[i].port == port) return true;
    errno = EMFILE;
    if (ports->count + COUNT(families) > MAX_LISTENERS) return false;
    for (size_t i = 0; i < COUNT(families); i++) {
        const union loopback address = loopback(families[i], port);
        SCOPED_FD fd = socket(families[i], SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd >= 0 && bind(fd, &address.any, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
            ports->listeners[ports->count++] = (struct listener){fd_take(&fd), port};
        else if (families[i] == AF_INET)
            return false;
    }
    return true;
}

void ports_watch(const struct ports *ports, struct pollfd *sources) {
    for (size_t i = 0; i < ports->count; i++) sources[i] = (struct pollfd){ports->listeners[i].fd, POLLIN, 0};
}

static bool has_room(const struct guest_link *link) {
    size_t connections = 0;
    for (size_t i = 0; i < link->stream_count; i++)
        connections += (link->streams[i].flags & STREAM_HALF_CLOSES) != 0;
    return connections < MAX_CONNECTIONS;
}

static bool open_connection(struct guest_link *link, uint32_t id, int fd) {
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return link_open_stream(link, id, fd, CONNECTION);
}

void ports_accept(struct ports *ports, const struct pollfd *sources, size_t count) {
    for (size_t i = 0; i < count; i++) {
        SCOPED_FD fd = sources[i].revents ? accept4(sources[i].fd, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd < 0 || !has_room(ports->link)) continue;
        const uint32_t side = ports->last_stream & GUESTS_STREAM;
        ports->last_stream = side | ((ports->last_stream + 1) & ~GUESTS_STREAM);
        if (open_connection(ports->link, ports->last_stream, fd_take(&fd)))
            link_send(ports->link,
                      (struct frame){FRAME_CONNECT, ports->last_stream, .value = ports->listeners[i].port},
                      (struct bytes){0});
    }
}

/* On loopback it waits only if the server's backlog is full. */
static int dial(uint16_t port) {
    const struct timeval patience = {.tv_usec = 200000};
    for (size_t i = 0; i < COUNT(families); i++) {
        const union loopback address = loopback(families[i], port);
        SCOPED_FD fd = socket(families[i], SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
            connect(fd, &address.any, sizeof address) == 0)
            return fd_take(&fd);
    }
    return -1;
}

bool ports_connect(struct ports *ports, const struct frame *frame) {
    bool is_peers = (frame->id ^ ports->last_stream) & GUESTS_STREAM;
    if (!is_peers || frame->value <= 0 || frame->value > UINT16_MAX || link_stream(ports->link, frame->id))
        return false;
    int fd = has_room(ports->link) ? dial((uint16_t)frame->value) : -1;
    if (fd >= 0 && open_connection(ports->link, frame->id, fd)) return true;
    link_send(ports->link, (struct frame){FRAME_CLOSED, .id = frame->id}, (struct bytes){0});
    link_send(ports->link, (struct frame){FRAME_END, .id = frame->id}, (struct bytes){0});
    return true;
}
