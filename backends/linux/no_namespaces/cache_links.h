/* With no mounts, a grant beneath ~/.cache shows in the sandbox's own cache as a symlink. The runs of a
 * project share those symlinks, and the last one removes them. */
#pragma once

#include "policy/spec.h"

struct cache_links {
    int cache; /* with a shared lock; or -1 */
    strings names;
};

MUST_USE bool cache_links_add(struct cache_links *links, const struct spec *spec, const char *name,
                              const char *target, struct error *err);
void cache_links_remove(struct cache_links *links, const struct spec *spec);
