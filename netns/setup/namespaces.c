/* Joins the sandbox's network namespace, and creates the gateway's. */
#include "netns/setup/setup.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Sets a sysctl of the current network namespace to 0. Confinement depends on none of them, so a failure, as
 * on a read-only /proc/sys, is ignored. */
static void zero_sysctl(const char *path) {
    SCOPED_FD setting = open(path, O_WRONLY | O_CLOEXEC);
    bool written = setting >= 0 && fd_write_all(setting, "0", 1);
    (void)written;
}

bool join_sandbox(struct setup *setup, struct error *err) {
    SCOPED_FD owner = ioctl(SANDBOX_NETWORK, NS_GET_USERNS);
    (void)setup;
    /* EINVAL: we are in that user namespace already, as for a container that has none of its own. */
    if (owner < 0 || (setns(owner, CLONE_NEWUSER) < 0 && errno != EINVAL) ||
        setns(SANDBOX_NETWORK, CLONE_NEWNET) < 0)
        return error_set(err, errno, "setns");
    /* So that any port can be published, though the sandbox has no capabilities. */
    zero_sysctl("/proc/sys/net/ipv4/ip_unprivileged_port_start");
    return true;
}

bool create_gateway(struct setup *setup, struct error *err) {
    if (unshare(CLONE_NEWNET) < 0) return error_set(err, errno, "unshare");
    setup->gateway_reference = socket(AF_INET, SOCK_DGRAM, 0);
    if (setup->gateway_reference < 0) return error_set(err, errno, "socket");
    /* UDP is refused with an ICMP error. Without rate limiting, every client fails at once. */
    zero_sysctl("/proc/sys/net/ipv4/icmp_ratemask");
    return true;
}

bool join_gateway(struct setup *setup, struct error *err) {
    SCOPED_FD gateway = ioctl(GATEWAY_SOCKET, SIOCGSKNS);
    (void)setup;
    return (gateway >= 0 && setns(gateway, CLONE_NEWNET) == 0) || error_set(err, errno, "setns");
}

/* A published port has to be dialled from inside the sandbox's network, where only we can make a socket. The
 * proxy asks with an address family, and gets a socket or an errno. AF_NETLINK is for sock_diag. */
bool stay_for_sockets(struct setup *setup, struct error *err) {
    if (!setup->stay) return true;
    if (setns(SANDBOX_NETWORK, CLONE_NEWNET) < 0) return error_set(err, errno, "setns");
    for (int family = 0; read(PROXY_CHANNEL, &family, sizeof family) == sizeof family;) {
        SCOPED_FD fd = family == AF_NETLINK
                           ? socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK, NETLINK_SOCK_DIAG)
                           : socket(family == AF_INET ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0);
        int failure = fd < 0 ? errno : 0;
        if (!fd_send(PROXY_CHANNEL, &failure, sizeof failure, fd)) break;
    }
    return true;
}
