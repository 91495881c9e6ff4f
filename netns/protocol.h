/* What the supervisor, aasm-netns and aa-proxy say to each other, one datagram at a time.
 *
 *   supervisor -- settings, finish --> aa-proxy <-- sockets, or a failure -- aasm-netns
 *              <-- ready, events --
 *
 * For a tree with no network namespace, the supervisor takes the place of aasm-netns.
 */
#pragma once

#include "base/format/codec.h"
#include "netns/event.h"

#define SUPERVISED_ARGUMENT "--supervised"

/* The arguments of aasm-netns. Any other is a host port. */
#define ARGUMENT_TRANSPARENT "transparent"
#define ARGUMENT_IPV6 "ipv6"
#define ARGUMENT_STAY "stay"

enum door {
    DOOR_DNS,
    DOOR_TRANSPARENT,
    DOOR_EXPLICIT, /* CONNECT and plain HTTP */
    DOOR_HOST_PORT,
    DOOR_PUBLISHED,
    DOOR_HATCH, /* each datagram is an accepted socket, with the `struct endpoint` that the tree dialled */
};

enum notice_kind {
    NOTICE_SETTINGS,  /* with a sealed memfd */
    NOTICE_AUTHORITY, /* with a sealed memfd, which holds its certificate */
    NOTICE_DOOR,      /* with a socket; `value` is its enum door */
    NOTICE_READY,
    NOTICE_FAILED,
    NOTICE_EVENT, /* `value` is its place in the list, which a later notice may fill again */
    NOTICE_TOTALS,
    NOTICE_FINISH,   /* the tree has ended: deliver what it sent, and exit */
    NOTICE_FINISHED, /* every event has been sent */
};

struct notice {
    uint32_t kind, value;
    union {
        struct error error;
        struct egress_event event;
        struct egress_totals totals;
    };
};

/* How long the proxy goes on delivering what a tree sent before it ended. */
enum { DRAIN_SECONDS = 5 };

struct bytes settings_encode(const struct network_spec *network);
/* The result points into `encoded`. */
MUST_USE bool settings_decode(struct bytes encoded, struct network_spec *out, struct error *err);
