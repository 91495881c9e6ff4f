#include "netns/proxy/live_rules.h"

#include "base/os/clock.h"
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/listener.h"
#include "netns/proxy/relay/lifecycle.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

static struct {
    struct arena arena; /* holds `proxy->changed` */
    strings secrets;    /* of each binding of the launch */
    struct event expiry;
} live;

static const struct network_spec *rules_as_sent(const struct proxy *proxy) {
    return proxy->changed ? proxy->changed : &proxy->network;
}

/* Setting the timer also clears an expiry that has not been read. A time of 0 stops it. */
static bool set_timer(int64_t milliseconds) {
    const struct itimerspec at = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000000}};
    return timerfd_settime(event_get_fd(&live.expiry), TFD_TIMER_ABSTIME, &at, NULL) == 0;
}

static bool is_past(int64_t valid_until) { return valid_until && valid_until <= clock_boot_milliseconds(); }

static bool watch_validity(struct proxy *proxy) {
    proxy->has_expired = is_past(proxy->network.valid_until);
    return set_timer(proxy->has_expired ? 0 : proxy->network.valid_until);
}

static void on_expiry(evutil_socket_t fd, short what, void *argument) {
    struct proxy *proxy = argument;
    (void)fd, (void)what;
    if (!watch_validity(proxy)) _exit(STATUS_REFUSED);
    if (proxy->has_expired) connections_review(proxy, rules_as_sent(proxy));
}

/* libevent's own timers stand still while the machine is suspended. */
bool live_rules_start(struct proxy *proxy, struct error *err) {
    int timer = timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer < 0) return error_set(err, errno, "create a timer");
    EACH (binding, &proxy->network.bindings) PUSH(&live.secrets, binding->secret);
    event_assign(&live.expiry, proxy->loop, timer, EV_READ | EV_PERSIST, on_expiry, proxy);
    event_priority_set(&live.expiry, PRIORITY_FIRST);
    return (event_add(&live.expiry, NULL) == 0 && watch_validity(proxy)) ||
           error_set(err, errno, "set a timer");
}

/* A binding that is left out loses only its secret: its host's replies stay masked, and other credentials
 * stay out. */
static void set_secrets(struct proxy *proxy) {
    for (size_t i = 0; i < live.secrets.count; i++) {
        struct binding *binding = &proxy->network.bindings.items[i];
        const char *secret = network_has_binding(proxy->changed, binding) ? live.secrets.items[i] : "";
        if (*binding->secret && !*secret) issued_forget_real_values();
        binding->secret = secret;
    }
}

static bool has_upstream_proxy(const struct network_spec *network) {
    return network->upstream_proxies.secure.proxy.port || network->upstream_proxies.plain.proxy.port;
}

static bool decode(int sealed, struct arena *arena, struct network_spec **out) {
    ARENA_USE(arena);
    struct error err;
    struct bytes encoded;
    *out = NEW(struct network_spec);
    return bytes_unseal(sealed, &encoded, &err) && settings_decode(encoded, *out, &err);
}

/* A run that was allowed no host has not been told of the upstream proxy. Dials point into that, so it is
 * taken once, and kept. */
static bool adopt_upstream_proxies(struct proxy *proxy, int sealed) {
    struct network_spec *kept = NULL;
    if (has_upstream_proxy(&proxy->network) || !has_upstream_proxy(proxy->changed)) return true;
    if (!decode(sealed, NULL, &kept)) return false;
    proxy->network.upstream_proxies = kept->upstream_proxies;
    return true;
}

bool live_rules_replace(struct proxy *proxy, int sealed) {
    const struct network_spec before = *rules_as_sent(proxy);
    struct network_spec *network = &proxy->network, *sent = NULL;
    struct arena arena = {0};
    if (!decode(sealed, &arena, &sent)) return false;
    proxy->changed = sent;
    network->allowed = sent->allowed;
    network->denied = sent->denied;
    network->asks = sent->asks;
    network->valid_until = sent->valid_until;
    network->pins = sent->pins;
    network->host_ports = sent->host_ports;
    network->published = sent->published;
    set_secrets(proxy);
    if (!adopt_upstream_proxies(proxy, sealed) || !watch_validity(proxy)) return false;
    listeners_follow_rules(proxy);
    connections_review(proxy, &before);
    arena_free(&live.arena);
    live.arena = arena;
    return true;
}
