/* The sandbox's network namespace. Creating it takes longer than all the other namespaces together, so the
 * launcher makes it while init builds the root. */
#include "backends/linux/launch/launch.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

bool create_network(struct launch *launch, struct error *err) {
    if (launch->shares_network) return true;
    if (setns(launch->init_pidfd, CLONE_NEWUSER) < 0)
        return error_set(err, errno, "join init's user namespace");
    if (unshare(CLONE_NEWNET) < 0) return error_set(err, errno, "unshare");
    SCOPED_FD any = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (any < 0 || ioctl(any, SIOCSIFFLAGS, &request) < 0) return error_set(err, errno, "raise lo");
    SCOPED_FD network = ioctl(any, SIOCGSKNS);
    if (network < 0 || !send_message(launch, MESSAGE_NETWORK, 0, network))
        return error_set(err, errno, "hand it over");
    /* Once for init, and once for the program's process. */
    for (int i = 0; i < 2; i++)
        if (!fd_send(launch->release, "", 1, network)) return error_set(err, errno, "hand it over");
    return true;
}

bool join_network(struct launch *launch, struct error *err) {
    char byte = 0;
    SCOPED_FD network = -1;
    if (launch->shares_network) return true;
    if (fd_receive(launch->release, &byte, 1, &network) != 1)
        return error_set(err, 0, "the launcher gave up");
    return setns(network, CLONE_NEWNET) == 0 || error_set(err, errno, "setns");
}

bool await_network(struct launch *launch, struct error *err) {
    struct message message;
    if (!launch->plan.networked) return true;
    if (read(launch->channel, &message, sizeof message) != sizeof message ||
        message.kind != MESSAGE_NETWORK_UP)
        return error_set(err, 0, "it did not come up");
    return true;
}
