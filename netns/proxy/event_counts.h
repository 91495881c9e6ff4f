/* A run's distinct events, each with a count, and a flag for those that the supervisor has not been sent. */
#pragma once

#include "netns/event.h"

/* Zeroed is empty. */
struct event_counts {
    size_t count, refusals;
    uint32_t hashes[MAX_EGRESS_EVENTS];
    bool changed[MAX_EGRESS_EVENTS];
    struct egress_event events[MAX_EGRESS_EVENTS];
};

/* Returns whether the event is new. If the table is full, it is only counted in `totals`. */
bool event_counts_add(struct event_counts *counts, const struct egress_event *event,
                      struct egress_totals *totals);
