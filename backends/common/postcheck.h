/* Denied and protected paths that could not be held for certain, and so are looked at again after the run. */
#pragma once

#include "backends/evidence.h"

struct watch {
    enum domain domain;
    const struct place *before;
    struct timespec since; /* for a path that nothing held: when the run began. Otherwise zero */
};
typedef VEC(struct watch) watches;

void watches_check(const watches *all, struct evidence *out);
