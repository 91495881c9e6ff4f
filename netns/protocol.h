/* The messages between the supervisor, aasm-netns and aa-proxy. docs/internals/proxy.md describes them. */
#pragma once

#include "base/format/codec.h"
#include "netns/event.h"

#define SUPERVISED_ARGUMENT "--supervised"

/* The arguments of aasm-netns. Any other is a host port. */
#define ARGUMENT_TRANSPARENT "transparent"
#define ARGUMENT_IPV6 "ipv6"
#define ARGUMENT_STAY "stay"

enum listener_kind {
    LISTENER_DNS,
    LISTENER_TRANSPARENT,
    LISTENER_EXPLICIT, /* CONNECT and plain HTTP */
    LISTENER_HOST_PORT,
    LISTENER_PUBLISHED,
    LISTENER_FD_CHANNEL,     /* each message is a socket and the `struct endpoint` dialled */
    LISTENER_GATEWAY_SYNS,   /* a raw socket that gets the SYNs which LISTENER_TRANSPARENT drops */
    LISTENER_HOST_PORT_SYNS, /* the same for LISTENER_HOST_PORT */
};

enum proxy_msg_kind {
    PROXY_MSG_SETTINGS,  /* with a sealed memfd; if `value` is 1, the next three follow */
    PROXY_MSG_NAMESPACE, /* with the network namespace to dial from */
    PROXY_MSG_HOSTS,     /* with a sealed memfd, in place of /etc/hosts */
    PROXY_MSG_RESOLVER,  /* the same for /etc/resolv.conf */
    PROXY_MSG_AUTHORITY, /* with a sealed memfd that holds the CA's certificate */
    PROXY_MSG_LISTENER,  /* with a socket; `value` is its enum listener_kind */
    PROXY_MSG_READY,
    PROXY_MSG_FAILED,
    PROXY_MSG_EVENT, /* `value` is its index in the list; a later message may replace it */
    PROXY_MSG_TOTALS,
    PROXY_MSG_LOGIN,  /* with a pipe that holds `value` bytes of tokens; it is closed once they are stored */
    PROXY_MSG_FINISH, /* the sandbox has ended: deliver what it sent, and exit */
    PROXY_MSG_FINISHED, /* every event has been sent */
};

struct proxy_msg {
    uint32_t kind, value;
    union {
        struct error error;
        struct egress_event event;
        struct egress_totals totals;
    };
};

enum { MAX_HOSTS_BYTES = 64 << 20, MAX_RESOLVER_BYTES = 1 << 20 };

/* How long the proxy goes on delivering what the sandbox sent before it ended. */
enum { DRAIN_SECONDS = 5 };

struct bytes settings_encode(const struct network_spec *network);
/* The result points into `encoded`. */
MUST_USE bool settings_decode(struct bytes encoded, struct network_spec *out, struct error *err);
