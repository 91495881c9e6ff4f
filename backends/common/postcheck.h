/* Denied and protected paths that may not stay enforced, and so are checked again after the run. */
#pragma once

#include "backends/event.h"

struct postcheck {
    enum domain domain;
    const struct resolved_path *before;
    struct timespec since; /* when the run began, if nothing enforces the rule; otherwise zero */
};
typedef VEC(struct postcheck) postchecks;

void postchecks_run(const postchecks *all, const struct event_sink *sink);
