#include "netns/proxy/dial/dial.h"

#include "base/fd.h"
#include "netns/proxy/dial/resolver.h"
#include "netns/proxy/dial/routes.h"
#include "netns/proxy/dial/tunnel_request.h"
#include "netns/sockets.h"

#include <stdio.h>

/* The delay between attempts is the one that RFC 8305 recommends. */
enum { DIAL_MILLISECONDS = 30000, ATTEMPT_DELAY_MILLISECONDS = 250 };

struct attempt {
    int fd;
    struct event event;
};

struct dial {
    struct proxy *proxy;
    dialled_function *done;
    void *owner;
    enum dial_mode mode;
    struct endpoint destination;
    struct once once;
    struct endpoint to; /* as it is named to an upstream proxy */
    const struct upstream_proxy *upstream;
    bool begun;
    struct lookup *lookup;
    struct addresses addresses;
    /* What the address guard passed: each of `addresses`, or the one that is named to an upstream proxy. */
    struct resolved resolved[MAX_ADDRESSES];
    size_t tried;
    int failure;
    struct attempt attempts[MAX_ADDRESSES];
    struct event step, deadline;
    struct tunnel_reply reply;
};

static void abandon(struct attempt *attempt) {
    if (attempt->fd >= 0) event_del(&attempt->event);
    fd_drop(&attempt->fd);
}

void dial_cancel(struct dial *dial) {
    for (size_t i = 0; i < MAX_ADDRESSES; i++) abandon(&dial->attempts[i]);
    resolver_cancel(&dial->lookup);
    event_del(&dial->step);
    event_del(&dial->deadline);
    free(dial);
}

static void finish(struct dial *dial, struct dialled result) {
    dialled_function *done = dial->done;
    void *owner = dial->owner;
    dial_cancel(dial);
    done(owner, &result);
}

static void give_up(struct dial *dial, int errnum, const char *problem) {
    char via[ENDPOINT_TEXT_SIZE], detail[2 * ENDPOINT_TEXT_SIZE];
    if (dial->upstream)
        snprintf(detail, sizeof detail, "the proxy at %s: %s", endpoint_text(&dial->upstream->proxy, via),
                 problem);
    finish(dial, (struct dialled){VERDICT_FAILED, dial->upstream ? detail : problem, -1, .errnum = errnum});
}

static void succeed(struct dial *dial, struct attempt *attempt, bool is_proxy) {
    event_del(&attempt->event);
    finish(dial, (struct dialled){VERDICT_ALLOWED, NULL, fd_take(&attempt->fd), is_proxy, 0,
                                  dial->resolved[dial->upstream ? 0 : attempt - dial->attempts]});
}

static struct attempt *attempt_on(struct dial *dial, int fd) {
    for (size_t i = 0; i < MAX_ADDRESSES; i++)
        if (dial->attempts[i].fd == fd) return &dial->attempts[i];
    return NULL;
}

/* If the socket cannot be watched, the dial ends at once, since its client is waiting. */
static void watch(struct dial *dial, struct attempt *attempt, short what, event_callback_fn callback) {
    event_assign(&attempt->event, dial->proxy->loop, attempt->fd, what, callback, dial);
    if (event_add(&attempt->event, NULL) < 0) event_active(&dial->deadline, EV_WRITE, 0);
}

static void on_reply(evutil_socket_t fd, short what, void *argument) {
    struct dial *dial = argument;
    const char *problem = tunnel_reply_read(fd, &dial->reply);
    (void)what;
    if (problem)
        give_up(dial, 0, problem);
    else if (dial->reply.complete)
        succeed(dial, attempt_on(dial, fd), false);
}

static void use_connected(struct dial *dial, struct attempt *winner) {
    /* Proxies echo a failed request in their error pages, which would show the sandbox the password. So an
     * upstream proxy with a password is used only through CONNECT. */
    bool is_proxy = dial->upstream && dial->mode == DIAL_PLAIN_HTTP && !*dial->upstream->authorization;
    socket_tune(winner->fd);
    if (!dial->upstream || is_proxy) {
        succeed(dial, winner, is_proxy);
        return;
    }
    event_del(&dial->step);
    for (size_t i = 0; i < MAX_ADDRESSES; i++)
        if (&dial->attempts[i] != winner) abandon(&dial->attempts[i]);
    if (tunnel_request_send(winner->fd, &dial->to, dial->upstream->authorization))
        watch(dial, winner, EV_READ | EV_PERSIST, on_reply);
    else
        give_up(dial, 0, strerror(errno));
}

int dial_socket_in_sandbox(const struct proxy *proxy, int family) {
    int failure = 0, fd = -1;
    if (fd_send(proxy->socket_source, &family, sizeof family, -1) &&
        fd_receive(proxy->socket_source, &failure, sizeof failure, &fd) >= 0)
        errno = failure ? failure : EPIPE;
    return fd;
}

/* Keeps the most informative error. A missing route to a whole address family says least. */
static void note_failure(struct dial *dial, int errnum) {
    if (!dial->failure || (errnum != ENETUNREACH && !socket_lacks_ipv6(errnum))) dial->failure = errnum;
}

static void try_next(struct dial *dial);

static void on_connected(evutil_socket_t fd, short what, void *argument) {
    struct dial *dial = argument;
    int failure = 0;
    (void)what;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0) failure = errno;
    if (!failure) {
        use_connected(dial, attempt_on(dial, fd));
        return;
    }
    note_failure(dial, failure);
    abandon(attempt_on(dial, fd));
    try_next(dial);
}

static bool start_attempt(struct dial *dial, const struct address *address) {
    struct attempt *attempt = &dial->attempts[dial->tried++];
    union socket_address where;
    socklen_t size =
        socket_address_of(address, dial->upstream ? dial->upstream->proxy.port : dial->to.port, &where);
    int family = socket_family(address);
    SCOPED_FD fd = dial->mode == DIAL_INWARD && dial->proxy->socket_source >= 0
                       ? dial_socket_in_sandbox(dial->proxy, family)
                       : socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &where.any, size) < 0 && errno != EINPROGRESS)) {
        note_failure(dial, errno);
        return false;
    }
    attempt->fd = fd_take(&fd);
    watch(dial, attempt, EV_WRITE, on_connected);
    return true;
}

static void try_next(struct dial *dial) {
    while (dial->tried < dial->addresses.count && !start_attempt(dial, &dial->addresses.items[dial->tried]))
        continue;
    bool waiting = false;
    for (size_t i = 0; i < MAX_ADDRESSES; i++) waiting |= dial->attempts[i].fd >= 0;
    if (!waiting)
        give_up(dial, dial->failure, strerror(dial->failure));
    else if (dial->tried < dial->addresses.count)
        timer_start(&dial->step, ATTEMPT_DELAY_MILLISECONDS);
}

static bool is_own(const struct proxy *proxy, const struct address *address) {
    return routes_is_own(proxy->routes, address) ||
           (proxy_is_in_container(proxy) && routes_is_own(proxy->host_routes, address));
}

/* Sets `*passed` if it is allowed. */
static enum verdict guard_address(const struct dial *dial, const struct address *address,
                                  struct resolved *passed) {
    const struct resolved at = {true, address_needs(address) == REACH_PUBLIC && is_own(dial->proxy, address),
                                *address};
    const enum verdict verdict = access_to_address(dial->proxy, &dial->destination, dial->once, &at);
    if (verdict == VERDICT_ALLOWED) *passed = at;
    return verdict;
}

bool dial_is_allowed(const struct dial *dial) {
    for (size_t i = 0; i < MAX_ADDRESSES; i++)
        if (access_to_address(dial->proxy, &dial->destination, dial->once, &dial->resolved[i]) !=
            VERDICT_ALLOWED)
            return false;
    return true;
}

static void refuse(struct dial *dial, enum verdict verdict, const struct address *address) {
    char text[ENDPOINT_TEXT_SIZE];
    endpoint_text(&(struct endpoint){.address = *address, .port = dial->to.port}, text);
    finish(dial, (struct dialled){verdict, text, .fd = -1});
}

/* In a container's network the program could listen there, and would get the upstream proxy's password. */
static bool is_upstream_in_container(const struct dial *dial, const struct addresses *found) {
    for (size_t i = 0; dial->upstream && proxy_is_in_container(dial->proxy) && i < found->count; i++)
        if (routes_is_own(dial->proxy->routes, &found->items[i])) return true;
    return false;
}

static void on_resolved(void *owner, const struct addresses *found, const char *problem) {
    struct dial *dial = owner;
    if (is_upstream_in_container(dial, found)) {
        give_up(dial, EHOSTUNREACH, "that is the container itself; name an address that its network reaches");
        return;
    }
    /* The address guard does not apply to the upstream proxy, which the operator chose, or to a published
     * port. */
    bool trusted = dial->upstream || dial->mode == DIAL_INWARD;
    enum verdict first = VERDICT_UNLISTED;
    for (size_t i = 0; i < found->count; i++) {
        enum verdict verdict =
            trusted ? VERDICT_ALLOWED
                    : guard_address(dial, &found->items[i], &dial->resolved[dial->addresses.count]);
        if (!i) first = verdict;
        if (verdict == VERDICT_ALLOWED) dial->addresses.items[dial->addresses.count++] = found->items[i];
    }
    if (dial->addresses.count)
        try_next(dial);
    else if (found->count)
        refuse(dial, first, found->items);
    else
        give_up(dial, EHOSTUNREACH, problem);
}

/* If the destination's address is known, it is checked here, and a pinned name is passed upstream as that
 * address. Returns false if the dial was refused, and so freed. */
static bool choose_upstream_proxy(struct dial *dial, const struct address *known) {
    const struct upstream_proxies *upstream_proxies = &dial->proxy->network.upstream_proxies;
    bool plain = dial->mode == DIAL_PLAIN_HTTP;
    dial->upstream = upstream_proxies_choose(upstream_proxies, &dial->to, plain);
    if (!dial->upstream || !known) return true;
    const struct endpoint at = {.address = *known, .port = dial->to.port};
    dial->upstream = upstream_proxies_choose(upstream_proxies, &at, plain);
    if (!dial->upstream) return true;
    enum verdict verdict = guard_address(dial, known, dial->resolved);
    if (verdict != VERDICT_ALLOWED) {
        refuse(dial, verdict, known);
        return false;
    }
    if (*dial->to.name) dial->mode = DIAL_TUNNEL;
    dial->to = at;
    return true;
}

static void begin(struct dial *dial) {
    const struct endpoint *peer = &dial->to;
    const struct address *known = NULL;
    if (dial->mode != DIAL_INWARD) {
        known = *peer->name ? egress_pin(&dial->proxy->network, peer->name) : &peer->address;
        if (!choose_upstream_proxy(dial, known)) return;
    }
    if (dial->upstream) {
        peer = &dial->upstream->proxy;
        known = *peer->name ? NULL : &peer->address;
    }
    if (known)
        on_resolved(dial, &(struct addresses){{*known}, 1}, NULL);
    else if (endpoint_is_loopback(peer))
        on_resolved(dial, &(struct addresses){{socket_loopback(AF_INET), socket_loopback(AF_INET6)}, 2},
                    NULL);
    else
        resolver_start(dial->proxy->resolver, peer->name, &dial->lookup, on_resolved, dial);
}

static void on_step(evutil_socket_t none, short what, void *argument) {
    struct dial *dial = argument;
    bool begun = dial->begun;
    (void)none, (void)what;
    dial->begun = true;
    if (begun)
        try_next(dial);
    else
        begin(dial);
}

static void on_deadline(evutil_socket_t none, short what, void *argument) {
    (void)none;
    if (what & EV_TIMEOUT)
        give_up(argument, ETIMEDOUT, "there was no answer within 30 s");
    else
        give_up(argument, 0, "the proxy cannot watch another socket");
}

struct dial *dial_start(struct proxy *proxy, const struct endpoint *to, struct once once, enum dial_mode mode,
                        dialled_function *done, void *owner) {
    struct dial *dial = malloc(sizeof *dial);
    if (!dial) return NULL;
    *dial = (struct dial){.proxy = proxy,
                          .done = done,
                          .owner = owner,
                          .mode = mode,
                          .destination = *to,
                          .once = once,
                          .to = *to};
    for (size_t i = 0; i < MAX_ADDRESSES; i++) dial->attempts[i].fd = -1;
    event_assign(&dial->step, proxy->loop, -1, 0, on_step, dial);
    event_assign(&dial->deadline, proxy->loop, -1, 0, on_deadline, dial);
    timer_start(&dial->deadline, DIAL_MILLISECONDS);
    event_active(&dial->step, EV_TIMEOUT, 0);
    return dial;
}
