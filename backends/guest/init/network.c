/* Gives a virtual machine its addresses. Its monitor makes each connection again, from inside the sandbox. */
#include "backends/guest/init/init.h"
#include "base/fd.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#define DEVICE "eth0"

static bool set_sysctl(const char *name, const char *value) {
    SCOPED_FD fd = open(text_format("/proc/sys/net/%s", name), O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, value, strlen(value));
}

static void set_address(struct sockaddr *out, const char *text) {
    const struct sockaddr_in address = {AF_INET, .sin_addr = {inet_addr(text)}};
    memcpy(out, &address, sizeof address);
}

static bool set_up_ipv4(void) {
    SCOPED_FD fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP},
                 up = {.ifr_name = DEVICE, .ifr_flags = IFF_UP}, address = {.ifr_name = DEVICE},
                 mask = {.ifr_name = DEVICE};
    struct rtentry route = {.rt_flags = RTF_UP | RTF_GATEWAY};
    set_address(&address.ifr_addr, MACHINE_V4);
    set_address(&mask.ifr_netmask, "255.255.255.0");
    set_address(&route.rt_dst, "0.0.0.0");
    set_address(&route.rt_genmask, "0.0.0.0");
    set_address(&route.rt_gateway, MACHINE_GATEWAY_V4);
    return ioctl(fd, SIOCSIFFLAGS, &loopback) == 0 && ioctl(fd, SIOCSIFADDR, &address) == 0 &&
           ioctl(fd, SIOCSIFNETMASK, &mask) == 0 && ioctl(fd, SIOCSIFFLAGS, &up) == 0 &&
           ioctl(fd, SIOCADDRT, &route) == 0;
}

static bool set_up_ipv6(void) {
    SCOPED_FD fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct in6_ifreq address = {.ifr6_prefixlen = 64, .ifr6_ifindex = (int)if_nametoindex(DEVICE)};
    struct in6_rtmsg route = {.rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = address.ifr6_ifindex};
    inet_pton(AF_INET6, MACHINE_V6, &address.ifr6_addr);
    inet_pton(AF_INET6, MACHINE_GATEWAY_V6, &route.rtmsg_gateway);
    return ioctl(fd, SIOCSIFADDR, &address) == 0 && ioctl(fd, SIOCADDRT, &route) == 0;
}

/* A kernel may have no IPv6. */
bool machine_set_up_network(struct error *err) {
    bool has_ipv6 = set_sysctl("ipv6/conf/" DEVICE "/accept_dad", "0") &&
                    set_sysctl("ipv6/conf/" DEVICE "/accept_ra", "0");
    return (set_sysctl("ipv4/ip_unprivileged_port_start", "0") && set_up_ipv4() &&
            (!has_ipv6 || set_up_ipv6())) ||
           error_set(err, errno, "set up the network");
}
