#include "netns/proxy/listener.h"

#include "base/fd.h"
#include "netns/addresses.h"
#include "netns/proxy/dns/server.h"
#include "netns/proxy/relay/lifecycle.h"
#include "netns/sockets.h"

#include <fcntl.h>
#include <libmnl/libmnl.h>

enum { ACCEPTS_PER_WAKEUP = 32, PAUSE_MILLISECONDS = 100 };

struct listener {
    SLIST_ENTRY(listener) link;
    struct proxy *proxy;
    enum listener_kind kind;
    uint16_t inside;
    struct event event, pause;
};

static bool is_gateway(const struct endpoint *endpoint) {
    struct address gateway;
    return address_parse(GATEWAY_V4, &gateway) && address_within(&endpoint->address, &gateway, ADDRESS_BITS);
}

static void open_transparent(struct proxy *proxy, int fd, struct endpoint to) {
    const char *name = fake_ip_find(&proxy->fake_ips, &to.address);
    if (name) {
        memcpy(to.name, name, strlen(name) + 1);
    } else if (is_gateway(&to) && to.port == DNS_PORT) {
        dns_server_stream(proxy, fd);
        return;
    } else if (is_gateway(&to) && to.port == PROXY_PORT) {
        connection_open(proxy, fd, ROLE_CONNECT, NULL);
        return;
    } else if (is_gateway(&to) || fake_ip_is_synthetic(&to.address)) {
        proxy_note(proxy, SUBJECT_CONNECTION, VERDICT_UNLISTED, &to,
                   "that address is aasm's own, and stands for no name");
        socket_reset(fd);
        return;
    }
    connection_open(proxy, fd, ROLE_TRANSPARENT, &to);
}

static void open_accepted(const struct listener *listener, int fd) {
    union socket_address dialled = {0};
    if (listener->kind == LISTENER_EXPLICIT)
        connection_open(listener->proxy, fd, ROLE_CONNECT, NULL);
    else if (listener->kind == LISTENER_PUBLISHED)
        connection_open(listener->proxy, fd, ROLE_PUBLISHED,
                        &(struct endpoint){"localhost", .port = listener->inside});
    else if (getsockname(fd, &dialled.any, &(socklen_t){sizeof dialled}) < 0)
        socket_reset(fd);
    else if (listener->kind == LISTENER_HOST_PORT)
        connection_open(listener->proxy, fd, ROLE_HOST_PORT,
                        &(struct endpoint){"localhost", .port = socket_endpoint_of(&dialled).port});
    else
        open_transparent(listener->proxy, fd, socket_endpoint_of(&dialled));
}

static void note_no_descriptors(const struct proxy *proxy) {
    proxy_note(proxy, SUBJECT_CONNECTION, VERDICT_CAPACITY, NULL,
               "the proxy is out of descriptors; raise ulimit -Hn");
}

/* Accepts and resets a connection when descriptors have run out. Left in the backlog, it would hang its
 * client and wake the loop for ever. Returns whether to go on accepting. */
static bool reject_with_spare_fd(struct listener *listener, int socket) {
    struct proxy *proxy = listener->proxy;
    fd_drop(&proxy->spare);
    int fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC), failure = errno;
    if (fd >= 0) {
        note_no_descriptors(proxy);
        socket_reset(fd);
    } else if (failure != EAGAIN) {
        event_del(&listener->event);
        timer_start(&listener->pause, PAUSE_MILLISECONDS);
    }
    proxy->spare = fcntl(mnl_socket_get_fd(proxy->routes), F_DUPFD_CLOEXEC, 0);
    return fd >= 0;
}

/* Returns false once the channel is empty. */
static bool take_from_fd_channel(struct listener *listener, int fd_channel) {
    struct endpoint to;
    int fd = -1;
    ssize_t got = fd_receive(fd_channel, &to, sizeof to, &fd);
    if (!got) event_del(&listener->event);
    if (got < 0 && errno == EMFILE) note_no_descriptors(listener->proxy);
    if (got != sizeof to) return got < 0 && errno == EMFILE;
    *to.name = '\0';
    if (egress_is_host_port(&listener->proxy->network, &to))
        connection_open(listener->proxy, fd, ROLE_HOST_PORT,
                        &(struct endpoint){"localhost", .port = to.port});
    else
        open_transparent(listener->proxy, fd, to);
    return true;
}

static void serve(struct listener *listener, int limit) {
    int socket = event_get_fd(&listener->event);
    if (listener->kind == LISTENER_DNS) {
        dns_server_datagrams(listener->proxy, socket);
        return;
    }
    if (listener->kind == LISTENER_FD_CHANNEL) {
        while (limit-- && take_from_fd_channel(listener, socket)) continue;
        return;
    }
    for (int i = 0; i < limit; i++) {
        int fd = accept4(socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            open_accepted(listener, fd);
        else if (errno == EAGAIN || (errno != ECONNABORTED && !reject_with_spare_fd(listener, socket)))
            return;
    }
}

static void on_listener(evutil_socket_t fd, short what, void *argument) {
    struct listener *listener = argument;
    (void)fd;
    if (what & EV_TIMEOUT)
        event_add(&listener->event, NULL);
    else
        serve(listener, ACCEPTS_PER_WAKEUP);
}

bool listeners_add(struct proxy *proxy, enum listener_kind kind, int fd, uint16_t inside, struct error *err) {
    struct listener *listener = NEW(struct listener);
    *listener = (struct listener){.proxy = proxy, .kind = kind, .inside = inside};
    if (kind == LISTENER_FD_CHANNEL) proxy->socket_source = -1;
    SLIST_INSERT_HEAD(&proxy->listeners, listener, link);
    event_assign(&listener->event, proxy->loop, fd, EV_READ | EV_PERSIST, on_listener, listener);
    event_assign(&listener->pause, proxy->loop, -1, 0, on_listener, listener);
    return event_add(&listener->event, NULL) == 0 || error_set(err, errno, "watch a socket");
}

bool listeners_publish(struct proxy *proxy, struct error *err) {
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
            if (!listeners_add(proxy, LISTENER_PUBLISHED, fd, port->inside, err)) return false;
        }
    return true;
}

void listeners_close(struct proxy *proxy) {
    for (struct listener *listener = SLIST_FIRST(&proxy->listeners); listener;
         listener = SLIST_NEXT(listener, link)) {
        if (listener->kind != LISTENER_PUBLISHED) serve(listener, SOMAXCONN);
        event_del(&listener->event);
        event_del(&listener->pause);
    }
}
