#include "netns/proxy/listener.h"

#include "base/fd.h"
#include "netns/proxy/accept/destination.h"
#include "netns/proxy/accept/fd_channel.h"
#include "netns/proxy/accept/held_syn.h"
#include "netns/proxy/accept/published.h"
#include "netns/proxy/accept/users.h"
#include "netns/proxy/dns/server.h"
#include "netns/proxy/relay/lifecycle.h"
#include "netns/sockets.h"

enum { ACCEPTS_PER_WAKEUP = 32, PAUSE_MILLISECONDS = 100 };

struct listener {
    SLIST_ENTRY(listener) link;
    struct proxy *proxy;
    enum listener_kind kind;
    struct published port;
    struct published_port *follower; /* or NULL */
    struct event event, pause;
};

static bool local_endpoint(int fd, struct endpoint *out) {
    union socket_address local = {0};
    if (getsockname(fd, &local.any, &(socklen_t){sizeof local}) < 0) return false;
    *out = socket_endpoint_of(&local);
    return true;
}

static int accept_client(int socket, struct endpoint *client) {
    union socket_address peer = {0};
    int fd = accept4(socket, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) *client = socket_endpoint_of(&peer);
    return fd;
}

static void open_accepted(const struct listener *listener, int fd, const struct endpoint *client) {
    struct proxy *proxy = listener->proxy;
    struct endpoint dialled;
    if (listener->kind == LISTENER_PUBLISHED) {
        connection_open(proxy, fd, ROLE_PUBLISHED,
                        &(struct endpoint){"localhost", .port = listener->port.inside});
    } else if (!local_endpoint(fd, &dialled)) {
        socket_reset(fd);
    } else if (listener->kind == LISTENER_EXPLICIT) {
        if (!proxy->users || users_admit(proxy, fd, client, &dialled))
            connection_open(proxy, fd, ROLE_CONNECT, NULL);
    } else if (!held_syn_complete(client, &dialled, fd)) {
        destination_serve(proxy, &dialled, fd);
    }
}

static void note_no_descriptors(const struct proxy *proxy) {
    proxy_note(proxy, SUBJECT_CONNECTION, VERDICT_CAPACITY, NULL, NO_DESCRIPTORS);
}

/* Accepts and resets a connection when descriptors have run out. Left in the backlog, it would hang its
 * client and wake the loop for ever. Returns whether to go on accepting. */
static bool reject_with_spare_fd(struct listener *listener, int socket) {
    struct proxy *proxy = listener->proxy;
    fd_drop(&proxy->spare);
    struct endpoint client, dialled;
    int fd = accept_client(socket, &client), failure = errno;
    if (fd >= 0) {
        if (local_endpoint(fd, &dialled)) held_syn_complete(&client, &dialled, -1);
        note_no_descriptors(proxy);
        socket_reset(fd);
    } else if (failure != EAGAIN) {
        event_del(&listener->event);
        timer_start(&listener->pause, PAUSE_MILLISECONDS);
    }
    proxy_reserve_descriptor(proxy);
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
    fd_channel_take(listener->proxy, &to, fd);
    return true;
}

static void serve(struct listener *listener, int limit) {
    int socket = event_get_fd(&listener->event);
    if (listener->kind == LISTENER_DNS) {
        dns_server_datagrams(listener->proxy, socket);
        return;
    }
    if (listener->kind == LISTENER_GATEWAY_SYNS || listener->kind == LISTENER_HOST_PORT_SYNS) {
        held_syn_receive(listener->proxy, socket, listener->kind == LISTENER_HOST_PORT_SYNS);
        return;
    }
    if (listener->kind == LISTENER_FD_CHANNEL) {
        while (limit-- && take_from_fd_channel(listener, socket)) continue;
        return;
    }
    for (int i = 0; i < limit; i++) {
        struct endpoint client;
        int fd = accept_client(socket, &client);
        if (fd >= 0)
            open_accepted(listener, fd, &client);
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

bool listeners_add(struct proxy *proxy, enum listener_kind kind, int fd, struct error *err) {
    struct listener *listener = malloc(sizeof *listener);
    if (!listener) arena_exhausted();
    *listener = (struct listener){.proxy = proxy, .kind = kind};
    if (kind == LISTENER_FD_CHANNEL) proxy->socket_source = -1;
    SLIST_INSERT_HEAD(&proxy->listeners, listener, link);
    event_assign(&listener->event, proxy->loop, fd, EV_READ | EV_PERSIST, on_listener, listener);
    event_assign(&listener->pause, proxy->loop, -1, 0, on_listener, listener);
    return event_add(&listener->event, NULL) == 0 || error_set(err, errno, "watch a socket");
}

bool listeners_add_published(struct proxy *proxy, struct published port, int fd, struct error *err) {
    struct endpoint outside;
    if (!local_endpoint(fd, &outside)) return error_set(err, errno, "getsockname");
    if (!listeners_add(proxy, LISTENER_PUBLISHED, fd, err)) return false;
    struct listener *listener = SLIST_FIRST(&proxy->listeners);
    listener->port = port;
    listener->follower = published_follow_server(proxy, &listener->event, &outside, port.inside);
    return true;
}

bool listeners_publish(struct proxy *proxy, struct error *err) {
    EACH (port, &proxy->network.published) {
        int fds[PUBLISHED_FAMILIES];
        if (!socket_publish(port->outside, fds))
            return error_set(err, 0, "publish the host's port %u: %s; choose another, as in --publish %u:%u",
                             port->outside, strerror(errno), port->outside % 10000 + 10000, port->inside);
        for (size_t i = 0; i < COUNT(fds); i++)
            if (fds[i] >= 0 && !listeners_add_published(proxy, *port, fds[i], err)) return false;
    }
    return true;
}

void listeners_follow_rules(struct proxy *proxy) {
    for (struct listener **link = &SLIST_FIRST(&proxy->listeners); *link;) {
        struct listener *listener = *link;
        if (listener->kind != LISTENER_PUBLISHED || network_publishes(&proxy->network, listener->port)) {
            published_poll(listener->follower);
            link = &SLIST_NEXT(listener, link);
            continue;
        }
        *link = SLIST_NEXT(listener, link);
        published_forget(listener->follower);
        event_del(&listener->event);
        event_del(&listener->pause);
        close(event_get_fd(&listener->event));
        free(listener);
    }
}

void listeners_close(struct proxy *proxy) {
    for (struct listener *listener = SLIST_FIRST(&proxy->listeners); listener;
         listener = SLIST_NEXT(listener, link)) {
        if (listener->kind != LISTENER_PUBLISHED) serve(listener, SOMAXCONN);
        event_del(&listener->event);
        event_del(&listener->pause);
    }
}
