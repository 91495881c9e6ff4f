/* The messages between the supervisor, aasm-netns and aa-proxy. docs/internals/proxy.md describes them. */
#pragma once

#include "base/format/codec.h"
#include "netns/event.h"

#define SUPERVISED_ARGUMENT "--supervised"

/* The arguments of aasm-netns. Any other is a host port. */
#define ARGUMENT_TRANSPARENT "transparent"
#define ARGUMENT_IPV6 "ipv6"
#define ARGUMENT_FILTER "filter"
#define ARGUMENT_STAY "stay"
#define ARGUMENT_EXTEND "extend"

/* With ARGUMENT_EXTEND and ARGUMENT_IPV6: the descriptor of a socket in the gateway namespace. */
enum { GATEWAY_SOCKET = 3 };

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
    PROXY_MSG_FINISHED,      /* every event has been sent */
    PROXY_MSG_RULES,         /* with a sealed memfd, of settings_without_secrets */
    PROXY_MSG_APPLIED,       /* they are in force, and what they refuse has been cut */
    PROXY_MSG_PUBLISH,       /* with a socket that listens on the host, for a port of the next rules */
    PROXY_MSG_SOCK_DIAG,     /* with such a netlink socket, in the host's network */
    PROXY_MSG_SOCKET_SOURCE, /* with a channel to an aasm-netns that stays */
    PROXY_MSG_QUESTION,      /* `value` is its id */
    PROXY_MSG_ANSWER,        /* the same */
};

struct proxy_answer {
    uint32_t reach;
    char entry[2 * ENDPOINT_TEXT_SIZE]; /* of an allowlist; empty refuses */
};

struct proxy_msg {
    uint32_t kind, value;
    union {
        struct error error;
        struct egress_event event;
        struct egress_totals totals;
        struct published port;
        struct endpoint question;
        struct proxy_answer answer;
    };
};

enum { MAX_HOSTS_BYTES = 64 << 20, MAX_RESOLVER_BYTES = 1 << 20 };

/* How long the proxy goes on delivering what the sandbox sent before it ended. */
enum { DRAIN_SECONDS = 5 };

/* What new rules consist of. A binding or a login in them only says that the one of the launch still holds.
 */
struct network_spec settings_without_secrets(const struct network_spec *network);
struct bytes settings_encode(const struct network_spec *network);
/* The result points into `encoded`. */
MUST_USE bool settings_decode(struct bytes encoded, struct network_spec *out, struct error *err);
