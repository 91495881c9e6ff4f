/* aasm-oci as a backend: aasm-native's sandbox, with the proxy and the cgroup that the container has already.
 */
#pragma once

#include "backends/backend.h"
#include "oci/monitor_protocol.h"

const struct backend *oci_backend(const struct guest_setup *setup);
