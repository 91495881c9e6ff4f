/* Where a container's mounts show something of the host's that aasm guards. */
#pragma once

#include "oci/monitor_protocol.h"
#include "oci/runtime/config.h"

struct view {
    struct json_object *config;
    const char *bundle;
    const struct document *policy;
};

/* A container must not read a secret at its source, nor change the receipts or any policy. */
void masked_paths_find(const struct view *view, const struct settings *settings, struct guest_setup *out);
