/* The state that the steps of aasm-netns share. main.c has their order. */
#pragma once

#include "base/fd.h"
#include "netns/addresses.h"
#include "netns/protocol.h"

enum { PROXY_CHANNEL = STDIN_FILENO, SANDBOX_NETWORK = STDOUT_FILENO };

/* Both namespaces are new, so interface indexes can be chosen and need no lookup. The two differ because the
 * kernel delays the carrier event of a link whose index equals its peer's. */
enum { LOOPBACK_INDEX = 1, SANDBOX_INDEX = 100, GATEWAY_INDEX = 101 };

struct nl_sock;

struct setup {
    bool transparent, filters, ipv6, stay, extends;
    VEC(uint16_t) host_ports;
    int gateway_reference;             /* a socket that only keeps the gateway namespace alive; or -1 */
    struct nl_sock *sandbox, *gateway; /* each stays in the namespace that it was opened in */
};

typedef MUST_USE bool setup_step(struct setup *setup, struct error *err);

/* namespaces.c */
setup_step join_sandbox, create_gateway, join_gateway, stay_for_sockets;
/* links.c */
setup_step open_sandbox_netlink, create_link, route_ipv6, await_link;
/* nftables.c */
setup_step redirect_tcp, filter_interfaces;
/* listeners.c */
setup_step open_sandbox_listeners, open_gateway_listeners;
