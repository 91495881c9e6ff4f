#include "netns/proxy/proxy.h"

#include "netns/proxy/dial/resolver.h"
#include "netns/proxy/dial/routes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

/* Connections need edge-triggered events, which only epoll provides. */
static struct event_base *create_loop(void) {
    struct event_config *config = event_config_new();
    if (!config) return NULL;
    event_config_require_features(config, EV_FEATURE_ET);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *loop = event_base_new_with_config(config);
    event_config_free(config);
    return loop;
}

bool proxy_prepare(struct proxy *proxy, struct error *err) {
    struct rlimit files;
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (proxy->network.bindings.count && !proxy->tls_ops) return error_set(err, 0, "this program has no TLS");
    if (proxy->network.bindings.count && !proxy->tls_ops->prepare(&proxy->network, &proxy->authority, err))
        return false;
    proxy->loop = create_loop();
    if (!proxy->loop) return error_set(err, errno, "create the event loop");
    proxy->routes = routes_open();
    if (!proxy->routes) return error_set(err, errno, "open netlink");
    proxy->spare = fcntl(mnl_socket_get_fd(proxy->routes), F_DUPFD_CLOEXEC, 0);
    proxy->resolver = resolver_create(proxy->loop, err);
    return proxy->resolver;
}

static void copy_printable(char *into, size_t size, const char *text) {
    for (size_t i = 0; text[i] && i + 1 < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        into[i] = (char)(byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' ? byte : '?');
    }
}

void proxy_note(const struct proxy *proxy, enum subject subject, enum verdict verdict,
                const struct endpoint *to, const char *detail) {
    struct egress_event event = {.subject = subject, .verdict = verdict, .count = 1};
    if (to && (*to->name || to->port)) endpoint_text(to, event.destination);
    if (detail) copy_printable(event.detail, sizeof event.detail, detail);
    proxy->record(&event);
}
