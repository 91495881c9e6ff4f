#include "backends/linux/mediator/container.h"

#include "base/fd.h"
#include "netns/sockets.h"

#include <poll.h>
#include <sys/mman.h>

enum { MONITOR_MILLISECONDS = 10000 };

bool container_share_listeners(struct listen_table *table, int memfd, struct error *err) {
    void *shared = mmap(NULL, sizeof *table->inodes, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
    if (shared == MAP_FAILED) return error_set(err, errno, "map the table of the container's servers");
    table->inodes = shared;
    return true;
}

static bool is_published(const struct network_spec *network, uint16_t port) {
    EACH (published, &network->published)
        if (published->inside == port) return true;
    return false;
}

static int ask_monitor(int publisher, int socket) {
    int ends[2], failure = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) return errno;
    SCOPED_FD ours = ends[0];
    bool sent = fd_send(ours, "", 1, socket) && fd_send(publisher, "", 1, ends[1]);
    close(ends[1]);
    if (!sent) return ENETDOWN;
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ours, POLLIN, 0}, 1, MONITOR_MILLISECONDS));
    return read(ours, &failure, sizeof failure) == sizeof failure ? failure : ENETDOWN;
}

int container_publish(const struct container_sockets *container, int socket, const struct endpoint *at) {
    if (container->publisher < 0 || address_is_loopback(&at->address)) return 0;
    return is_published(container->network, at->port) ? ask_monitor(container->publisher, socket) : 0;
}

/* Connecting a UDP socket sends nothing. The source that the kernel picks for a local address is that one. */
bool container_has_address(const struct container_sockets *container, const struct endpoint *to) {
    union socket_address address;
    socklen_t size = socket_address_of(&to->address, to->port, &address);
    SCOPED_FD fd =
        container->has_own_addresses ? socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0 || connect(fd, &address.any, size) < 0 || getsockname(fd, &address.any, &size) < 0)
        return false;
    const struct endpoint source = socket_endpoint_of(&address);
    return endpoint_same_host(&source, to);
}
