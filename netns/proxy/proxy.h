/* The state that the parts of aa-proxy share. It has one thread, and one event loop. */
#pragma once

#include "netns/protocol.h"
#include "netns/proxy/ceilings.h"
#include "netns/proxy/dns/fake_ip.h"
#include "netns/proxy/intercept/ops.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

enum { MAX_CONNECTIONS = 16384, MAX_DNS_CONNECTIONS = 64 };
/* How long a request's head, a ClientHello or a DNS query may take to arrive. */
enum { INPUT_MILLISECONDS = 10000 };
#define SLOW_INPUT "its request or ClientHello was not complete after 10 s"

/* Of events. When a machine resumes, rules that have expired end before any socket is served. */
enum { PRIORITY_FIRST, PRIORITY_DEFAULT, PRIORITY_COUNT };

struct proxy {
    struct network_spec network;           /* as it is in force */
    struct network_spec at_launch;         /* says which host ports have listeners */
    const struct network_spec *changed;    /* the latest PROXY_MSG_RULES, or NULL */
    bool has_expired;                      /* `network.valid_until` has passed */
    void (*on_question)(void);             /* NULL if nobody can be asked */
    const struct intercept_ops *intercept; /* NULL in the program that has no TLS */
    const char *authority;                 /* the CA's certificate, if any host is intercepted */
    const char *discovery_reply;           /* a standalone proxy's reply to BROKER_DISCOVERY_PATH, or NULL */
    const struct served_users *users;      /* NULL if every client is served */
    struct event_base *loop;
    struct resolver *resolver;
    void (*record)(const struct egress_event *event);
    struct mnl_socket *routes;      /* for telling our own addresses */
    struct mnl_socket *host_routes; /* and the host's, if we are in a container's network; or NULL */
    int socket_source; /* aasm-netns, which makes sockets in the sandbox's netns; -1 if we share it */
    int spare;         /* a descriptor to close when accept fails with EMFILE */
    SLIST_HEAD(, listener) listeners;
    LIST_HEAD(, connection) connections;
    size_t connection_count, dns_connection_count;
    bool draining; /* the sandbox has ended; the loop stops with the last connection */
    struct usage usage;
    struct fake_ips fake_ips, unlisted_fake_ips;
};

static inline bool proxy_is_in_container(const struct proxy *proxy) { return proxy->host_routes; }

/* Opens everything that confinement would forbid. The caller has set `network` and `record`. */
MUST_USE bool proxy_prepare(struct proxy *proxy, struct error *err);
/* Sets `spare`. */
void proxy_reserve_descriptor(struct proxy *proxy);
/* Records an event. `to` and `detail` may be NULL. */
void proxy_note(const struct proxy *proxy, enum subject subject, enum verdict verdict,
                const struct endpoint *to, const char *detail);

struct http_request;
struct decision;
/* The same for one request, whose query is left out. Returns the event. */
struct egress_event proxy_note_request(const struct proxy *proxy, const struct endpoint *to,
                                       const struct http_request *request, const struct decision *decision);
/* For a reply that tells of a verdict, as in "403 Forbidden". */
const char *proxy_status_line(enum verdict verdict);

static inline void timer_start(struct event *timer, int milliseconds) {
    event_add(timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000L});
}
