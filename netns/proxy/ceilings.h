/* Holds connections to network.ceilings. Pure: the caller gives the time. */
#pragma once

#include "netns/event.h"

/* One more than a second has, so that no second, wherever it starts, sees more than the ceiling. */
enum { RATE_SLICE_MILLISECONDS = 20, RATE_SLICES = 1000 / RATE_SLICE_MILLISECONDS + 1 };

/* Zeroed is unused. */
struct usage {
    struct egress_totals totals;
    uint64_t open;
    uint64_t newest_slice, slices[RATE_SLICES];
};

/* Counts the connection, if it allows it. The caller lowers `open` when it ends. */
enum verdict ceilings_admit(struct usage *usage, const uint64_t ceilings[CEILING_COUNT],
                            uint64_t milliseconds);
