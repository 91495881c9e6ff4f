#include "netns/proxy/ceilings.h"

static uint64_t recent_connections(struct usage *usage, uint64_t slice) {
    uint64_t sum = 0;
    for (uint64_t age = 0; age < RATE_SLICES && usage->newest_slice + age < slice; age++)
        usage->slices[(slice - age) % RATE_SLICES] = 0;
    usage->newest_slice = slice;
    for (size_t i = 0; i < RATE_SLICES; i++) sum += usage->slices[i];
    return sum;
}

static bool reached(uint64_t used, uint64_t ceiling) { return ceiling && used >= ceiling; }

enum verdict ceilings_admit(struct usage *usage, const uint64_t ceilings[CEILING_COUNT],
                            uint64_t milliseconds) {
    uint64_t slice = milliseconds / RATE_SLICE_MILLISECONDS, recent = recent_connections(usage, slice);
    if (reached(usage->totals.bytes_sent, ceilings[CEILING_BYTES])) return VERDICT_BYTES;
    if (reached(usage->totals.connections, ceilings[CEILING_TOTAL])) return VERDICT_TOTAL;
    if (reached(recent, ceilings[CEILING_RATE])) return VERDICT_RATE;
    if (reached(usage->open, ceilings[CEILING_CONCURRENT])) return VERDICT_CONCURRENT;
    usage->open++;
    usage->totals.connections++;
    usage->slices[slice % RATE_SLICES]++;
    return VERDICT_ALLOWED;
}
