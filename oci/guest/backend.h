/* aasm-oci as a backend: aasm-native, with the proxy and the cgroup that the container's monitor vouches for.
 */
#pragma once

#include "backends/backend.h"
#include "oci/monitor_protocol.h"

/* There is one in a process. Either descriptor may be -1. */
const struct backend *oci_backend(const struct guest_setup *setup, int channel, int fd_channel);
