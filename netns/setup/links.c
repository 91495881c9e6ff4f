/* The veth, with its addresses and routes. */
#include "netns/setup/setup.h"

#include <linux/if.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/route.h>

/* Nothing but the proxy is at the other end, so packets can be as large as IP allows. */
enum { MTU = 65520 };
enum { LINK_TRIES = 20000, LINK_PAUSE_MICROSECONDS = 100 };

/* Exits if libnl could not allocate. Its objects are never freed: there are only a few. */
static void *allocated(void *object) {
    if (!object) arena_exhausted();
    return object;
}

static bool check(int result, const char *what, struct error *err) {
    return result >= 0 || error_set(err, 0, "%s: %s", what, nl_geterror(result));
}

static bool open_netlink(struct nl_sock **out, struct error *err) {
    *out = allocated(nl_socket_alloc());
    return check(nl_connect(*out, NETLINK_ROUTE), "netlink", err);
}

static bool raise_link(struct nl_sock *netlink, int index, struct error *err) {
    struct rtnl_link *link = allocated(rtnl_link_alloc());
    rtnl_link_set_ifindex(link, index);
    rtnl_link_set_flags(link, IFF_UP);
    return check(rtnl_link_change(netlink, link, link, 0), "raise a link", err);
}

/* Init also brings up the loopback interface, but may not have done so yet. */
bool open_sandbox_netlink(struct setup *setup, struct error *err) {
    return open_netlink(&setup->sandbox, err) && raise_link(setup->sandbox, LOOPBACK_INDEX, err);
}

static void describe(struct rtnl_link *link, const char *name, int index) {
    rtnl_link_set_name(link, name);
    rtnl_link_set_ifindex(link, index);
    rtnl_link_set_mtu(link, MTU);
    /* The default is a queue for each processor, which takes time to set up. */
    rtnl_link_set_num_tx_queues(link, 1);
    rtnl_link_set_num_rx_queues(link, 1);
}

static bool add_pair(const struct setup *setup, struct error *err) {
    struct rtnl_link *ours = allocated(rtnl_link_veth_alloc()),
                     *theirs = allocated(rtnl_link_veth_get_peer(ours));
    describe(ours, "sandbox", GATEWAY_INDEX);
    rtnl_link_set_flags(ours, IFF_UP);
    describe(theirs, "eth0", SANDBOX_INDEX);
    rtnl_link_set_ns_fd(theirs, SANDBOX_NETWORK);
    return check(rtnl_link_add(setup->gateway, ours, NLM_F_CREATE | NLM_F_EXCL), "add the pair", err);
}

static struct nl_addr *parsed(const char *text, int family) {
    struct nl_addr *address = NULL;
    nl_addr_parse(text, family, &address);
    return allocated(address);
}

static bool add_address(struct nl_sock *netlink, int index, int family, const char *text, struct error *err) {
    struct rtnl_addr *address = allocated(rtnl_addr_alloc());
    rtnl_addr_set_ifindex(address, index);
    rtnl_addr_set_flags(address, IFA_F_NODAD);
    return check(rtnl_addr_set_local(address, parsed(text, family)), text, err) &&
           check(rtnl_addr_add(netlink, address, 0), text, err);
}

/* With no gateway, the route is a local one: every address is the namespace's own. */
static bool add_default_route(struct nl_sock *netlink, int family, const char *gateway, struct error *err) {
    struct rtnl_route *route = allocated(rtnl_route_alloc());
    struct rtnl_nexthop *hop = allocated(rtnl_route_nh_alloc());
    rtnl_route_nh_set_ifindex(hop, gateway ? SANDBOX_INDEX : LOOPBACK_INDEX);
    if (gateway) rtnl_route_nh_set_gateway(hop, parsed(gateway, family));
    rtnl_route_add_nexthop(route, hop);
    rtnl_route_set_type(route, gateway ? RTN_UNICAST : RTN_LOCAL);
    rtnl_route_set_scope(route, gateway ? RT_SCOPE_UNIVERSE : RT_SCOPE_HOST);
    struct nl_addr *everything = parsed(family == AF_INET ? "0.0.0.0/0" : "::/0", family);
    return check(rtnl_route_set_dst(route, everything), "describe a route", err) &&
           check(rtnl_route_add(netlink, route, NLM_F_EXCL), "add a route", err);
}

static bool add_family(const struct setup *setup, int family, struct error *err) {
    bool v4 = family == AF_INET;
    return add_address(setup->gateway, GATEWAY_INDEX, family, v4 ? GATEWAY_V4 "/30" : GATEWAY_V6 "/126",
                       err) &&
           add_address(setup->sandbox, SANDBOX_INDEX, family, v4 ? SANDBOX_V4 "/30" : SANDBOX_V6 "/126",
                       err) &&
           add_default_route(setup->gateway, family, NULL, err) &&
           add_default_route(setup->sandbox, family, v4 ? GATEWAY_V4 : GATEWAY_V6, err);
}

bool create_link(struct setup *setup, struct error *err) {
    return open_netlink(&setup->gateway, err) && raise_link(setup->gateway, LOOPBACK_INDEX, err) &&
           add_pair(setup, err) && raise_link(setup->sandbox, SANDBOX_INDEX, err) &&
           add_family(setup, AF_INET, err) && (!setup->ipv6 || add_family(setup, AF_INET6, err));
}

bool route_ipv6(struct setup *setup, struct error *err) {
    return open_netlink(&setup->gateway, err) && add_family(setup, AF_INET6, err);
}

/* The end that came up first drops packets until the kernel's linkwatch worker marks it operational. A
 * dropped SYN would delay the program's first connection by a second. */
bool await_link(struct setup *setup, struct error *err) {
    for (int i = 0; i < LINK_TRIES; i++) {
        struct rtnl_link *link = NULL;
        if (!check(rtnl_link_get_kernel(setup->gateway, GATEWAY_INDEX, NULL, &link), "read the link", err))
            return false;
        bool up = rtnl_link_get_operstate(link) == IF_OPER_UP;
        rtnl_link_put(link);
        if (up) return true;
        usleep(LINK_PAUSE_MICROSECONDS);
    }
    return error_set(err, ETIMEDOUT, "it has no carrier");
}
