#include "netns/proxy/event_counts.h"

static bool is_same(const struct egress_event *a, const struct egress_event *b) {
    return a->subject == b->subject && a->ruling == b->ruling && text_equal(a->destination, b->destination) &&
           text_equal(a->detail, b->detail);
}

bool tally_add(struct tally *tally, const struct egress_event *event, struct egress_totals *totals) {
    uint32_t hash = text_hash(event->destination);
    bool refusal = ruling_refuses(event->ruling);
    for (size_t i = 0; i < tally->count; i++) {
        if (tally->hashes[i] != hash || !is_same(&tally->events[i], event)) continue;
        tally->events[i].count++;
        tally->changed[i] = true;
        return false;
    }
    if ((refusal ? tally->refusals : tally->count - tally->refusals) == MAX_EGRESS_EVENTS / 2) {
        ++*(refusal ? &totals->unlisted_refusals : &totals->unlisted_others);
        return false;
    }
    tally->refusals += refusal;
    tally->hashes[tally->count] = hash;
    tally->changed[tally->count] = true;
    tally->events[tally->count++] = *event;
    return true;
}
