/* Denied and protected paths that could not be held for certain, and so are looked at again after the run. */
#pragma once

#include "backends/event.h"

struct postcheck {
    enum domain domain;
    const struct resolved_path *before;
    struct timespec since; /* for a path that nothing held: when the run began. Otherwise zero */
};
typedef VEC(struct postcheck) postchecks;

void postchecks_run(const postchecks *all, const struct event_sink *sink);
