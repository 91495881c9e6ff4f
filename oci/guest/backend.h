/* aasm-oci as a backend: aasm-native's sandbox, with the container's own proxy and cgroup. */
#pragma once

#include "backends/backend.h"
#include "oci/monitor_protocol.h"

const struct backend *oci_backend(const struct guest_setup *setup);
