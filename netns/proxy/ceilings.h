/* Enforces network.ceilings on new connections. Pure: the caller gives the time. */
#pragma once

#include "netns/event.h"

/* The window is one slice longer than a second, so that no second, wherever it starts, exceeds the
 * ceiling. */
enum { RATE_SLICE_MILLISECONDS = 20, RATE_SLICES = 1000 / RATE_SLICE_MILLISECONDS + 1 };

/* Zeroed is unused. */
struct usage {
    struct egress_totals totals;
    uint64_t open;
    uint64_t newest_slice, slices[RATE_SLICES];
};

/* Counts the connection if it is allowed. The caller decrements `open` when the connection ends. */
enum verdict ceilings_admit(struct usage *usage, const uint64_t ceilings[CEILING_COUNT],
                            uint64_t milliseconds);
