#include "netns/proxy/event_counts.h"

static bool is_same(const struct egress_event *a, const struct egress_event *b) {
    return a->subject == b->subject && a->verdict == b->verdict &&
           text_equal(a->destination, b->destination) && text_equal(a->detail, b->detail) &&
           text_equal(a->request, b->request);
}

bool event_counts_add(struct event_counts *counts, const struct egress_event *event,
                      struct egress_totals *totals) {
    uint32_t hash = text_hash(event->destination);
    bool refusal = verdict_refuses(event->verdict);
    for (size_t i = 0; i < counts->count; i++) {
        if (counts->hashes[i] != hash || !is_same(&counts->events[i], event)) continue;
        counts->events[i].count++;
        counts->changed[i] = true;
        return false;
    }
    if ((refusal ? counts->refusals : counts->count - counts->refusals) == MAX_EGRESS_EVENTS / 2) {
        ++*(refusal ? &totals->unlisted_refusals : &totals->unlisted_others);
        return false;
    }
    counts->refusals += refusal;
    counts->hashes[counts->count] = hash;
    counts->changed[counts->count] = true;
    counts->events[counts->count++] = *event;
    return true;
}
