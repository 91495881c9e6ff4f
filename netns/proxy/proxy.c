#include "netns/proxy/proxy.h"

#include "netns/proxy/dial/resolver.h"
#include "netns/proxy/dial/routes.h"
#include "netns/proxy/relay/decide.h"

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
    return loop && event_base_priority_init(loop, PRIORITY_COUNT) == 0 ? loop : NULL;
}

void proxy_reserve_descriptor(struct proxy *proxy) {
    proxy->spare = fcntl(mnl_socket_get_fd(proxy->routes), F_DUPFD_CLOEXEC, 0);
}

bool proxy_prepare(struct proxy *proxy, struct error *err) {
    struct rlimit files;
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    bool intercepts = network_intercepts_any(&proxy->network);
    if (intercepts && !proxy->intercept) return error_set(err, 0, "this program has no TLS");
    if (intercepts && !proxy->intercept->prepare(&proxy->network, &proxy->authority, err)) return false;
    proxy->at_launch = proxy->network;
    proxy->unlisted_fake_ips.is_for_unlisted = true;
    proxy->loop = create_loop();
    if (!proxy->loop) return error_set(err, errno, "create the event loop");
    proxy->routes = routes_open();
    if (!proxy->routes) return error_set(err, errno, "open netlink");
    proxy_reserve_descriptor(proxy);
    proxy->resolver = resolver_create(proxy->loop, proxy_is_in_container(proxy), err);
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

struct egress_event proxy_note_request(const struct proxy *proxy, const struct endpoint *to,
                                       const struct http_request *request, const struct decision *decision) {
    struct egress_event event = {SUBJECT_REQUEST, decision->verdict, .count = 1};
    const struct bytes path = http_path_of(request->path);
    endpoint_text(to, event.destination);
    copy_printable(event.detail, sizeof event.detail, decision->detail);
    copy_printable(event.request, sizeof event.request,
                   text_format("%.*s %.*s", (int)request->method.length, (const char *)request->method.data,
                               (int)path.length, (const char *)path.data));
    copy_printable(event.grant, sizeof event.grant, decision->grant);
    if (!text_equal(event.grant, decision->grant)) memset(event.grant, 0, sizeof event.grant);
    proxy->record(&event);
    return event;
}

const char *proxy_status_line(enum verdict verdict) {
    switch (verdict) {
    case VERDICT_MALFORMED: return "400 Bad Request";
    case VERDICT_CAPACITY: return "503 Service Unavailable";
    case VERDICT_FAILED: return "502 Bad Gateway";
    case VERDICT_CONCURRENT:
    case VERDICT_TOTAL:
    case VERDICT_BYTES:
    case VERDICT_RATE: return "429 Too Many Requests";
    default: return "403 Forbidden";
    }
}
