/* The commonest denials of many runs, in bounded memory. */
#pragma once

#include "base/format/json.h"

enum { MAX_COUNTED_DENIALS = 4096 };

struct denial_counts {
    struct json_object *table;
    uint64_t runs;
    /* The table was full, and the rarer half was dropped. Counts are then lower bounds. */
    bool has_dropped;
};

/* The table lasts as long as the current arena. */
void denial_counts_init(struct denial_counts *counts);
/* `events` are one run's, from verification_events. */
void denial_counts_add(struct denial_counts *counts, struct json_object *events);
/* An array, by the number of runs and then of attempts. */
struct json_object *denial_counts_top(const struct denial_counts *counts, size_t limit);
