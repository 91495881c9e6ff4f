#include "netns/proxy/dial/container_network.h"

#include "base/fd.h"
#include "netns/proxy/dial/host_files.h"
#include "netns/proxy/dial/routes.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>

static int receive(int supervisor, enum proxy_msg_kind kind) {
    struct proxy_msg message;
    SCOPED_FD fd = -1;
    bool came = fd_receive(supervisor, &message, sizeof message, &fd) == sizeof message;
    return came && message.kind == kind ? fd_take(&fd) : -1;
}

/* Whoever has capabilities in the user namespace would have them over us, so it is joined only if need be. */
static bool enter(int network) {
    if (setns(network, CLONE_NEWNET) == 0) return true;
    SCOPED_FD owner = errno == EPERM ? ioctl(network, NS_GET_USERNS) : -1;
    return owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0;
}

bool container_network_join(struct proxy *proxy, int supervisor, struct error *err) {
    SCOPED_FD network = receive(supervisor, PROXY_MSG_NAMESPACE);
    SCOPED_FD hosts = receive(supervisor, PROXY_MSG_HOSTS);
    SCOPED_FD resolver = receive(supervisor, PROXY_MSG_RESOLVER);
    if (network < 0 || hosts < 0 || resolver < 0)
        return error_set(err, 0, "the container's network did not come");
    host_files_replace(HOST_FILE_HOSTS, fd_take(&hosts));
    host_files_replace(HOST_FILE_RESOLVER, fd_take(&resolver));
    proxy->host_routes = routes_open();
    if (!proxy->host_routes) return error_set(err, errno, "open netlink");
    return enter(network) || error_set(err, errno, "join the container's network namespace");
}
