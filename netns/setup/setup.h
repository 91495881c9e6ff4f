/* The state that the steps of aasm-netns share. main.c has their order. */
#pragma once

#include "base/fd.h"
#include "netns/addresses.h"
#include "netns/protocol.h"

enum { PROXY_CHANNEL = STDIN_FILENO, SANDBOX_NETWORK = STDOUT_FILENO };

struct nl_sock;

struct setup {
    bool transparent, ipv6, stay, extends;
    VEC(uint16_t) host_ports;
    int gateway_reference;             /* a socket that only keeps the gateway namespace alive; or -1 */
    struct nl_sock *sandbox, *gateway; /* each stays in the namespace that it was opened in */
};

typedef MUST_USE bool setup_step(struct setup *setup, struct error *err);

/* namespaces.c */
setup_step join_sandbox, create_gateway, join_gateway, stay_for_sockets;
/* links.c */
setup_step open_sandbox_netlink, create_link, route_ipv6, await_link;
/* redirect.c */
setup_step redirect_tcp;
/* listeners.c */
setup_step open_sandbox_listeners, open_gateway_listeners;
