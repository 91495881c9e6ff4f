/* What a host can do is found by trying it: every step of a real launch, with no program at the end. */
#pragma once

#include "backends/linux/launch_client.h"

/* What the thorough probe found missing, as bits of `capabilities.missing_features`. */
enum {
    MISSING_TRANSPARENT = 1 << 0,
    MISSING_PROXY = 1 << 1,
    MISSING_CGROUP = 1 << 2,
    MISSING_BROKER = 1 << 3,
    MISSING_LISTENER = 1 << 4
};

/* The least that a backend's launch has. */
struct trial {
    enum probe probe;
    struct launch_plan plan;
    bool no_namespaces;
    strings wrapper;
};

/* False, with `unavailable` set, if Landlock or the launcher is missing. */
MUST_USE bool trial_begin(struct trial *trial, struct capabilities *out);
/* A live launch takes the best for granted, so for the quick probe this tries nothing. */
MUST_USE bool trial_launch(const struct trial *trial, struct launch_options options, struct error *err);
/* Offers or withholds the controls that need a proxy, and returns whether there can be one. `spec` may be
 * NULL. */
bool trial_proxy(const struct trial *trial, const struct spec *spec, bool transparent,
                 struct capabilities *out);
/* Offers or withholds the ceilings. */
void trial_ceilings(const struct trial *trial, const struct spec *spec, struct capabilities *out);
