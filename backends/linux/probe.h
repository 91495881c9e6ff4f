/* What a host can do is found by trying it: every step of a real launch, with no program at the end. */
#pragma once

#include "backends/linux/launch_client.h"

/* What the thorough probe found missing, as bits of `capabilities.gaps`. */
enum {
    GAP_TRANSPARENT = 1 << 0,
    GAP_PROXY = 1 << 1,
    GAP_CGROUP = 1 << 2,
    GAP_BROKER = 1 << 3,
    GAP_LISTENER = 1 << 4
};

/* The least that a backend's launch has. */
struct rehearsal {
    enum probe probe;
    struct launch_plan plan;
    bool in_place;
    strings wrapper;
};

/* False, with `unavailable` set, if Landlock or the launcher is missing. */
MUST_USE bool rehearsal_begin(struct rehearsal *rehearsal, struct capabilities *out);
/* A live launch takes the best for granted, so for the quick probe this tries nothing. */
MUST_USE bool rehearse(const struct rehearsal *rehearsal, struct surroundings around, struct error *err);
/* Offers or withholds the controls that need a proxy, and returns whether there can be one. `spec` may be
 * NULL. */
bool rehearse_proxy(const struct rehearsal *rehearsal, const struct spec *spec, bool transparent,
                    struct capabilities *out);
/* Offers or withholds the ceilings. */
void rehearse_ceilings(const struct rehearsal *rehearsal, const struct spec *spec, struct capabilities *out);
