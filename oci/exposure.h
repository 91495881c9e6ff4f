/* Where a container's mounts show something of the host's that aasm guards. */
#pragma once

#include "oci/config.h"

/* Adds each place in the container at which the host's `path`, or a part of it, can be seen. */
void exposure_find(struct json_object *config, const char *bundle, const char *path, strings *out);
