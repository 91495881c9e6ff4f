/* A run's events, each kept once with its count, and which of them the supervisor has yet to hear of. */
#pragma once

#include "netns/event.h"

/* Zeroed is empty. */
struct event_counts {
    size_t count, refusals;
    uint32_t hashes[MAX_EGRESS_EVENTS];
    bool changed[MAX_EGRESS_EVENTS];
    struct egress_event events[MAX_EGRESS_EVENTS];
};

/* Returns whether it is the first of its kind. One that finds no room is counted in `totals`. */
bool event_counts_add(struct event_counts *counts, const struct egress_event *event,
                      struct egress_totals *totals);
