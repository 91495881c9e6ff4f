/* aasm-netns [transparent] [filter] [ipv6] [stay] [HOST_PORT...]
 * aasm-netns extend ipv6|stay
 *
 * Connects the sandbox's network namespace (descriptor 1) by a veth to a new gateway namespace, which has no
 * route out. It opens listening sockets in both, and sends them to the proxy (descriptor 0). It has
 * capabilities only in the sandbox's user namespace, so it cannot change the host's network. After it exits,
 * only those sockets keep the gateway namespace alive, and one more that the supervisor gets: if the proxy
 * dies, the gateway then refuses each connect that was waiting.
 *
 * The second form adds to a sandbox that is connected already.
 */
#include "base/number.h"
#include "netns/setup/setup.h"

#include <stdio.h>

struct step {
    const char *name;
    setup_step *run;
    bool needs_gateway;
};

static const struct step first_steps[] = {
    {"join the sandbox's namespaces", join_sandbox, false},
    {"open netlink in the sandbox", open_sandbox_netlink, false},
    {"listen in the sandbox", open_sandbox_listeners, false},
    {"close other interfaces with nftables", filter_interfaces, true},
    {"create the gateway namespace", create_gateway, true},
    {"create the veth", create_link, true},
    {"redirect TCP with nftables", redirect_tcp, true},
    {"listen in the gateway", open_gateway_listeners, true},
    {"wait for the veth", await_link, true},
    {0},
};

static const struct step extending_steps[] = {
    {"join the sandbox's namespaces", join_sandbox, false},
    {"open netlink in the sandbox", open_sandbox_netlink, true},
    {"join the gateway namespace", join_gateway, true},
    {"route IPv6", route_ipv6, true},
    {"redirect TCP with nftables", redirect_tcp, true},
    {"listen in the gateway", open_gateway_listeners, true},
    {0},
};

static bool read_arguments(char **arguments, struct setup *setup) {
    for (uint64_t port = 0; *arguments; arguments++) {
        if (text_equal(*arguments, ARGUMENT_TRANSPARENT))
            setup->transparent = true;
        else if (text_equal(*arguments, ARGUMENT_FILTER))
            setup->filters = true;
        else if (text_equal(*arguments, ARGUMENT_IPV6))
            setup->ipv6 = true;
        else if (text_equal(*arguments, ARGUMENT_STAY))
            setup->stay = true;
        else if (text_equal(*arguments, ARGUMENT_EXTEND))
            setup->extends = true;
        else if (number_parse(*arguments, UINT16_MAX, &port))
            PUSH(&setup->host_ports, (uint16_t)port);
        else
            return false;
    }
    return true;
}

static bool run_steps(struct setup *setup, struct error *err) {
    const bool has_gateway = setup->extends ? setup->ipv6 : setup->transparent;
    for (const struct step *step = setup->extends ? extending_steps : first_steps; step->run; step++)
        if ((has_gateway || !step->needs_gateway) && !step->run(setup, err))
            return error_wrap(err, step->name);
    return true;
}

int main(int argc, char **argv) {
    static struct setup setup = {.gateway_reference = -1};
    struct proxy_msg outcome = {.kind = PROXY_MSG_FAILED};
    if (argc > 0 && read_arguments(argv + 1, &setup)) {
        if (run_steps(&setup, &outcome.error)) outcome.kind = PROXY_MSG_READY;
        if (fd_send(PROXY_CHANNEL, &outcome, sizeof outcome, setup.gateway_reference))
            _exit(outcome.kind == PROXY_MSG_READY && stay_for_sockets(&setup, &outcome.error)
                      ? 0
                      : STATUS_REFUSED);
        if (errno == EPIPE || errno == ECONNRESET) _exit(STATUS_REFUSED);
    }
    fputs("aasm-netns is started by \"aasm run\", and has no use by itself\n", stderr);
    _exit(STATUS_USAGE);
}
