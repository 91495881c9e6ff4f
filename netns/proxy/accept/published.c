/* No event tells that a server has begun to listen, so the proxy polls. If the port were closed meanwhile, it
 * would refuse a client that comes just after the server says that it is ready. So it drops SYNs instead,
 * which the client repeats after a second. It is closed only for that repeat, if there is still no server. */
#include "netns/proxy/accept/published.h"

#include "base/fd.h"
#include "base/os/clock.h"
#include "netns/proxy/accept/sock_diag.h"
#include "netns/proxy/dial/dial.h"
#include "netns/sockets.h"

#include <linux/sock_diag.h>

enum { DOWN_POLL_MILLISECONDS = 10, UP_POLL_MILLISECONDS = 100, CLOSED_MILLISECONDS = 1500 };

struct published_port {
    struct proxy *proxy;
    struct event *accepting, poll;
    int family;
    uint16_t inside;
    enum { PORT_DROPPING, PORT_CLOSED, PORT_OPEN } state;
    uint32_t drops;
    int64_t closed_until;
};

static int own_diag = -1, sandbox_diag = -1;

static bool has_server(const struct published_port *port) {
    if (port->proxy->socket_source >= 0 && sandbox_diag < 0)
        sandbox_diag = dial_socket_in_sandbox(port->proxy, AF_NETLINK);
    int diag = port->proxy->socket_source >= 0 ? sandbox_diag : own_diag;
    const struct endpoint v4 = {.address = socket_loopback(AF_INET), .port = port->inside},
                          v6 = {.address = socket_loopback(AF_INET6), .port = port->inside};
    return diag < 0 || sock_diag_is_listening(diag, &v4) || sock_diag_is_listening(diag, &v6);
}

static uint32_t drops_of(int fd) {
    uint32_t counters[SK_MEMINFO_VARS] = {0};
    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, counters, &(socklen_t){sizeof counters});
    return counters[SK_MEMINFO_DROPS];
}

/* The socket stays bound. Without SO_REUSEADDR, no other can take its port. */
static void close_port(struct published_port *port, int fd) {
    event_del(port->accepting);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){0}, sizeof(int));
    shutdown(fd, SHUT_RD);
    port->state = PORT_CLOSED;
    port->closed_until = clock_milliseconds() + CLOSED_MILLISECONDS;
    proxy_note(port->proxy, SUBJECT_PUBLISHED, VERDICT_FAILED,
               &(struct endpoint){"localhost", .port = port->inside}, strerror(ECONNREFUSED));
}

static void listen_again(struct published_port *port, int fd) {
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (listen(fd, SOMAXCONN) == 0 && event_add(port->accepting, NULL) == 0) port->state = PORT_DROPPING;
}

static void on_poll(evutil_socket_t none, short what, void *argument) {
    struct published_port *port = argument;
    int fd = event_get_fd(port->accepting);
    (void)none, (void)what;
    if (port->proxy->draining) return;
    uint32_t drops = drops_of(fd);
    bool up = has_server(port);
    if (port->state == PORT_CLOSED && (up || clock_milliseconds() >= port->closed_until))
        listen_again(port, fd);
    else if (port->state == PORT_DROPPING && !up && drops != port->drops)
        close_port(port, fd);
    if (port->state == PORT_DROPPING && up && socket_set_dropping(fd, port->family, false))
        port->state = PORT_OPEN;
    if (port->state == PORT_OPEN && !up && socket_set_dropping(fd, port->family, true))
        port->state = PORT_DROPPING;
    port->drops = drops;
    timer_start(&port->poll, up ? UP_POLL_MILLISECONDS : DOWN_POLL_MILLISECONDS);
}

struct published_port *published_follow_server(struct proxy *proxy, struct event *accepting,
                                               const struct endpoint *outside, uint16_t inside) {
    int family = socket_family(&outside->address);
    if (own_diag < 0) own_diag = sock_diag_open();
    struct published_port *port = malloc(sizeof *port);
    if (!port || !sock_diag_is_listening(own_diag, outside) ||
        !socket_set_dropping(event_get_fd(accepting), family, true)) {
        free(port);
        return NULL;
    }
    *port =
        (struct published_port){.proxy = proxy, .accepting = accepting, .family = family, .inside = inside};
    event_assign(&port->poll, proxy->loop, -1, 0, on_poll, port);
    timer_start(&port->poll, DOWN_POLL_MILLISECONDS);
    return port;
}

void published_take_diag(int diag) {
    fd_drop(&own_diag);
    own_diag = diag;
}

void published_poll(struct published_port *port) {
    if (port) on_poll(-1, 0, port);
}

void published_forget(struct published_port *port) {
    if (port) event_del(&port->poll);
    free(port);
}
