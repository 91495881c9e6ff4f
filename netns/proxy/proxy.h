/* The state that the parts of aa-proxy share. It has one thread, and one event loop. */
#pragma once

#include "netns/protocol.h"
#include "netns/proxy/ceilings.h"
#include "netns/proxy/dns/fake_ip.h"
#include "netns/proxy/tls/tls_ops.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

enum { MAX_CONNECTIONS = 16384, MAX_DNS_CONNECTIONS = 64 };
/* For a request's head, a ClientHello or a DNS query to arrive, once it is due. */
enum { INPUT_MILLISECONDS = 10000 };

struct proxy {
    struct network_spec network;
    const struct tls_ops *tls_ops; /* NULL in the program that has no TLS */
    const char *authority;         /* its certificate, if there are bindings */
    const char *discovery_reply;   /* a standalone proxy's reply to BROKER_DISCOVERY_PATH, or NULL */
    struct event_base *loop;
    struct resolver *resolver;
    void (*record)(const struct egress_event *event);
    struct mnl_socket *routes; /* for telling the host's own addresses */
    int socket_source;         /* aasm-netns, which makes sockets in the tree's network; -1 if that is ours */
    int spare;                 /* a descriptor to give up when there are no others */
    SLIST_HEAD(, listener) listeners;
    LIST_HEAD(, connection) connections;
    size_t connection_count, dns_connection_count;
    bool draining; /* the tree has ended, and the loop does when its connections have */
    struct usage usage;
    struct fake_ips fake_ips;
};

/* Opens what the proxy could no longer open once it is confined. `network` and `record` are set already. */
MUST_USE bool proxy_prepare(struct proxy *proxy, struct error *err);
/* `to` and `detail` may be NULL. */
void proxy_note(const struct proxy *proxy, enum subject subject, enum verdict verdict,
                const struct endpoint *to, const char *detail);

static inline void timer_start(struct event *timer, int milliseconds) {
    event_add(timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000L});
}
