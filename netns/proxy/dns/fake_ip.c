#include "netns/proxy/dns/fake_ip.h"

#include "base/text.h"
#include "netns/addresses.h"

/* Addresses come round much later than slots do, so that a stale one does not lead to another name. */
enum { OFFSET_COUNT = SYNTHETIC_COUNT / MAX_NAMES * MAX_NAMES };

static uint16_t *bucket_of(struct names *names, const char *name) {
    return &names->buckets[text_hash(name) % MAX_NAMES];
}

static void vacate(struct names *names, struct name_slot *slot) {
    uint16_t *link = bucket_of(names, slot->name);
    while (&names->slots[*link - 1] != slot) link = &names->slots[*link - 1].next;
    *link = slot->next;
    free(slot->name);
}

static const struct name_slot *slot_for(struct names *names, const char *name) {
    uint16_t *bucket = bucket_of(names, name);
    for (uint16_t at = *bucket; at; at = names->slots[at - 1].next)
        if (text_equal(names->slots[at - 1].name, name)) return &names->slots[at - 1];
    char *copy = strdup(name);
    if (!copy) return NULL;
    uint32_t offset = (uint32_t)(names->issued++ % OFFSET_COUNT);
    struct name_slot *slot = &names->slots[offset % MAX_NAMES];
    if (slot->name) vacate(names, slot);
    *slot = (struct name_slot){copy, offset, *bucket};
    *bucket = (uint16_t)(offset % MAX_NAMES + 1);
    return slot;
}

bool names_address(struct names *names, const char *name, struct address *out) {
    const struct name_slot *slot = slot_for(names, name);
    if (slot) *out = address_of_v4(&(uint32_t){htonl(FIRST_SYNTHETIC + slot->offset)});
    return slot;
}

static uint32_t offset_of(const struct address *address) {
    uint32_t number = 0;
    memcpy(&number, address->bytes + MAPPED_BITS / 8, sizeof number);
    return address_is_v4(address) ? ntohl(number) - FIRST_SYNTHETIC : UINT32_MAX;
}

bool names_is_synthetic(const struct address *address) { return offset_of(address) < SYNTHETIC_COUNT; }

const char *names_find(const struct names *names, const struct address *address) {
    const struct name_slot *slot = &names->slots[offset_of(address) % MAX_NAMES];
    return slot->offset == offset_of(address) ? slot->name : NULL;
}
