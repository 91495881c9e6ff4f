/* What differs for the sockets of a container: it has a supervisor for its entrypoint and for each exec, and
 * its monitor opens published ports on the container's own addresses. */
#pragma once

#include "backends/linux/mediator/listen_table.h"
#include "policy/net/network_spec.h"

struct container_sockets {
    const struct network_spec *network;
    bool has_own_addresses;
    /* To the monitor, or -1. Each message is a SOCK_SEQPACKET socket, on which a TCP socket is waiting. The
     * monitor answers there with an errno. */
    int publisher;
};

/* Makes `table` use the memfd that the container's supervisors share. */
MUST_USE bool container_share_listeners(struct listen_table *table, int memfd, struct error *err);
/* For a TCP socket that is about to be bound to `at`. If that is published, lets the socket serve other
 * machines. Returns 0 or an errno. */
int container_publish(const struct container_sockets *container, int socket, const struct endpoint *at);
/* Whether it is the address of one of the container's interfaces. */
bool container_has_address(const struct container_sockets *container, const struct endpoint *to);
