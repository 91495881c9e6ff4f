/* Gathers a run's events, as they come, into its evidence. What it keeps is bounded, however long the run. */
#pragma once

#include "backends/event.h"

/* Zeroed is empty. */
struct recorder {
    VEC(struct record) ceilings, checks;
    VEC(struct counted_denial {
        struct denial denial;
        uint64_t count;
    }) denials;
    struct evidence rest; /* all but its records */
};

/* True if the event is a check or a decision that is new, which `*news` then describes until the next call.
 */
bool recorder_add(struct recorder *recorder, const struct run_event *event, struct record *news);
/* As it stands now, for a sandbox that was built to `plan`. */
struct evidence recorder_evidence(const struct recorder *recorder, const struct plan *plan);
