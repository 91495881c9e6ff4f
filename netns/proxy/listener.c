#include "netns/proxy/listener.h"

#include "base/fd.h"
#include "netns/addresses.h"
#include "netns/proxy/dns/server.h"
#include "netns/proxy/relay/connection.h"
#include "netns/sockets.h"

#include <fcntl.h>

enum { ACCEPTS_PER_TURN = 32, PAUSE_MILLISECONDS = 100 };

struct doorway {
    SLIST_ENTRY(doorway) link;
    struct proxy *proxy;
    enum door door;
    uint16_t inside;
    struct event event, pause;
};

static bool is_gateway(const struct endpoint *endpoint) {
    struct address gateway;
    return address_parse(GATEWAY_V4, &gateway) && address_within(&endpoint->address, &gateway, ADDRESS_BITS);
}

static void open_transparent(struct proxy *proxy, int fd, struct endpoint to) {
    const char *name = names_find(&proxy->names, &to.address);
    if (name) {
        memcpy(to.name, name, strlen(name) + 1);
    } else if (is_gateway(&to) && to.port == DNS_PORT) {
        name_service_stream(proxy, fd);
        return;
    } else if (is_gateway(&to) && to.port == PROXY_PORT) {
        connection_open(proxy, fd, ROLE_CONNECT, NULL);
        return;
    } else if (is_gateway(&to) || names_is_synthetic(&to.address)) {
        proxy_note(proxy, SUBJECT_CONNECTION, RULING_UNLISTED, &to,
                   "that address is aasm's own, and stands for no name");
        socket_reset(fd);
        return;
    }
    connection_open(proxy, fd, ROLE_TRANSPARENT, &to);
}

static void let_in(const struct doorway *doorway, int fd) {
    union socket_address dialled = {0};
    if (doorway->door == DOOR_EXPLICIT)
        connection_open(doorway->proxy, fd, ROLE_CONNECT, NULL);
    else if (doorway->door == DOOR_PUBLISHED)
        connection_open(doorway->proxy, fd, ROLE_PUBLISHED,
                        &(struct endpoint){"localhost", .port = doorway->inside});
    else if (getsockname(fd, &dialled.any, &(socklen_t){sizeof dialled}) < 0)
        socket_reset(fd);
    else if (doorway->door == DOOR_HOST_PORT)
        connection_open(doorway->proxy, fd, ROLE_HOST_PORT,
                        &(struct endpoint){"localhost", .port = socket_endpoint_of(&dialled).port});
    else
        open_transparent(doorway->proxy, fd, socket_endpoint_of(&dialled));
}

static void note_no_descriptors(const struct proxy *proxy) {
    proxy_note(proxy, SUBJECT_CONNECTION, RULING_CAPACITY, NULL,
               "the proxy is out of descriptors; raise ulimit -Hn");
}

/* Left in the queue, the connection would hang its client and wake the loop for ever. Returns whether to go
 * on accepting. */
static bool shed(struct doorway *doorway, int listener) {
    struct proxy *proxy = doorway->proxy;
    fd_drop(&proxy->spare);
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC), failure = errno;
    if (fd >= 0) {
        note_no_descriptors(proxy);
        socket_reset(fd);
    } else if (failure != EAGAIN) {
        event_del(&doorway->event);
        timer_start(&doorway->pause, PAUSE_MILLISECONDS);
    }
    proxy->spare = fcntl(proxy->routes, F_DUPFD_CLOEXEC, 0);
    return fd >= 0;
}

/* False once there is nothing more to take. */
static bool take_from_hatch(struct doorway *doorway, int hatch) {
    struct endpoint to;
    int fd = -1;
    ssize_t got = fd_receive(hatch, &to, sizeof to, &fd);
    if (!got) event_del(&doorway->event);
    if (got < 0 && errno == EMFILE) note_no_descriptors(doorway->proxy);
    if (got != sizeof to) return got < 0 && errno == EMFILE;
    *to.name = '\0';
    if (egress_is_host_port(&doorway->proxy->network, &to))
        connection_open(doorway->proxy, fd, ROLE_HOST_PORT, &(struct endpoint){"localhost", .port = to.port});
    else
        open_transparent(doorway->proxy, fd, to);
    return true;
}

static void serve(struct doorway *doorway, int limit) {
    int listener = event_get_fd(&doorway->event);
    if (doorway->door == DOOR_DNS) {
        name_service_datagrams(doorway->proxy, listener);
        return;
    }
    if (doorway->door == DOOR_HATCH) {
        while (limit-- && take_from_hatch(doorway, listener)) continue;
        return;
    }
    for (int i = 0; i < limit; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            let_in(doorway, fd);
        else if (errno == EAGAIN || (errno != ECONNABORTED && !shed(doorway, listener)))
            return;
    }
}

static void on_doorway(evutil_socket_t fd, short what, void *argument) {
    struct doorway *doorway = argument;
    (void)fd;
    if (what & EV_TIMEOUT)
        event_add(&doorway->event, NULL);
    else
        serve(doorway, ACCEPTS_PER_TURN);
}

bool doorways_add(struct proxy *proxy, enum door door, int fd, uint16_t inside, struct error *err) {
    struct doorway *doorway = NEW(struct doorway);
    *doorway = (struct doorway){.proxy = proxy, .door = door, .inside = inside};
    if (door == DOOR_HATCH) proxy->socket_source = -1;
    SLIST_INSERT_HEAD(&proxy->doorways, doorway, link);
    event_assign(&doorway->event, proxy->loop, fd, EV_READ | EV_PERSIST, on_doorway, doorway);
    event_assign(&doorway->pause, proxy->loop, -1, 0, on_doorway, doorway);
    return event_add(&doorway->event, NULL) == 0 || error_set(err, errno, "watch a socket");
}

bool doorways_publish(struct proxy *proxy, struct error *err) {
    static const int families[] = {AF_INET, AF_INET6};
    EACH (port, &proxy->network.published)
        for (size_t i = 0; i < COUNT(families); i++) {
            struct address loopback = socket_loopback(families[i]);
            int fd = socket_serve(SOCK_STREAM, &loopback, port->outside, false);
            if (fd < 0 && families[i] == AF_INET6 && socket_lacks_ipv6(errno)) continue;
            if (fd < 0)
                return error_set(err, 0,
                                 "publish the host's port %u: %s; choose another, as in --publish %u:%u",
                                 port->outside, strerror(errno), port->outside % 10000 + 10000, port->inside);
            if (!doorways_add(proxy, DOOR_PUBLISHED, fd, port->inside, err)) return false;
        }
    return true;
}

void doorways_close(struct proxy *proxy) {
    for (struct doorway *doorway = SLIST_FIRST(&proxy->doorways); doorway;
         doorway = SLIST_NEXT(doorway, link)) {
        if (doorway->door != DOOR_PUBLISHED) serve(doorway, SOMAXCONN);
        event_del(&doorway->event);
        event_del(&doorway->pause);
    }
}
