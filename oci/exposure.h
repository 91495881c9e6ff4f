/* Where a container's mounts show something of the host's that aasm guards. */
#pragma once

#include "oci/config.h"

/* A real path of the host's, and where the container sees it. */
struct window {
    const char *source, *destination;
};
typedef VEC(struct window) windows;

windows exposure_windows(struct json_object *config, const char *bundle);
/* Adds each place in the container at which the host's `path`, or a part of it, can be seen. */
void exposure_find(const windows *all, const char *path, strings *out);
