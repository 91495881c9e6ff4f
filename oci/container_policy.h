/* The policy that a container has chosen, as the host reads it. Its paths are left for the container to
 * resolve. */
#pragma once

#include "base/format/codec.h"
#include "oci/runtime/config.h"

struct container_policy {
    struct bytes tiers;
    const struct document *effective;
};

/* False if `found` gained errors. */
MUST_USE bool container_policy_load(struct json_object *config, const struct settings *settings,
                                    struct container_policy *out, struct diagnostics *found);
MUST_USE bool container_policy_decode(struct bytes tiers, documents *out, struct error *err);
