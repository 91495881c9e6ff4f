/* What a container's monitor on the host, and each supervisor inside it, send each other.
 *
 *   monitor -- a guest_setup, and then the descriptors that it announces --> supervisor
 *          <-- a record when the program has started, and another when it has ended --
 */
#pragma once

#include "backends/capabilities.h"
#include "base/format/codec.h"

struct guest_setup {
    const char *container;
    struct bytes tiers;
    uint32_t egress_mode;
    const char *problem;                  /* why the policy's network cannot be had, or "" */
    uint32_t has_channel, has_fd_channel; /* to the proxy */
    struct secrets secrets;               /* with no values */
    uint64_t held[CONTROLLER_COUNT]; /* what the container's cgroup is limited to, in a policy's units; 0 if
                                        it is not */
    notes limitations;
    strings masked,
        protected; /* where the container's mounts show the host's secrets, and aasm's own files */
};

struct run_record {
    const char *run_id, *log, *receipt;
    struct timespec written;
    uint32_t last; /* it is answered with a byte, once it is stored */
};

MUST_USE bool guest_setup_send(int socket, struct guest_setup *setup);
MUST_USE bool guest_setup_receive(int socket, struct guest_setup *out, struct error *err);
MUST_USE bool record_send(int socket, struct run_record *record);
MUST_USE bool record_receive(int socket, struct run_record *out, struct error *err);
/* A descriptor alone. Receiving gives -1 on failure. */
MUST_USE bool monitor_send_fd(int socket, int fd);
int monitor_receive_fd(int socket);
