/* What a container's monitor on the host, and each supervisor inside it, send each other.
 *
 *   monitor -- a guest_setup, and then the descriptors that it announces --> supervisor
 *          <-- updates to the run's files in the store --
 *          -- for each that is to be confirmed, a struct error, whose text is empty for success -->
 */
#pragma once

#include "backends/capabilities.h"
#include "oci/ipc_identity.h"
#include "runner/receipts/store_writer.h"

struct guest_setup {
    const char *container;
    struct bytes tiers;
    uint32_t egress_mode;
    const char *problem;                   /* why the policy's network cannot be had, or "" */
    uint32_t has_channel, has_fd_channel;  /* to the proxy */
    uint32_t has_listening, has_publisher; /* see backends/linux/mediator/container.h */
    int listening, publisher;              /* those two, once they have been received; or -1 */
    uint32_t has_network;                  /* whether the engine gave it one that is not the host's */
    uint32_t signs;
    uint32_t notifies_execve;        /* see runtime/exec_listener.h */
    struct secrets secrets;          /* with no values */
    uint64_t held[CONTROLLER_COUNT]; /* what the container's cgroup is limited to, in a policy's units; 0 if
                                        it is not */
    struct ipc_identity host_ipc;
    notes limitations;
    strings masked,
        protected; /* where the container's mounts show the host's secrets, and aasm's own files */
};

MUST_USE bool guest_setup_send(int socket, struct guest_setup *setup);
MUST_USE bool guest_setup_receive(int socket, struct guest_setup *out, struct error *err);
MUST_USE bool store_update_send(int socket, struct store_update update);
MUST_USE bool store_update_receive(int socket, struct store_update *out, struct error *err);
/* A descriptor alone. Receiving gives -1 on failure. */
MUST_USE bool monitor_send_fd(int socket, int fd);
int monitor_receive_fd(int socket);
