#include "netns/proxy/dns/fake_ip.h"

#include "base/text.h"
#include "netns/addresses.h"

/* Addresses are reused much later than slots are, so that a stale address does not lead to another name. */
enum { OFFSET_COUNT = FAKE_IP_COUNT / MAX_FAKE_IPS * MAX_FAKE_IPS };
enum {
    UNLISTED_OFFSET_COUNT = (FAKE_IP_COUNT - OFFSET_COUNT) / MAX_UNLISTED_FAKE_IPS * MAX_UNLISTED_FAKE_IPS
};

static uint32_t index_of(const struct fake_ips *fake_ips, uint32_t offset) {
    return offset % (fake_ips->is_for_unlisted ? MAX_UNLISTED_FAKE_IPS : MAX_FAKE_IPS);
}

static uint32_t next_offset(struct fake_ips *fake_ips) {
    const uint64_t number = fake_ips->issued++;
    return (uint32_t)(fake_ips->is_for_unlisted ? OFFSET_COUNT + number % UNLISTED_OFFSET_COUNT
                                                : number % OFFSET_COUNT);
}

static uint16_t *bucket_of(struct fake_ips *fake_ips, const char *name) {
    return &fake_ips->buckets[text_hash(name) % MAX_FAKE_IPS];
}

static void evict(struct fake_ips *fake_ips, struct name_slot *slot) {
    uint16_t *link = bucket_of(fake_ips, slot->name);
    while (&fake_ips->slots[*link - 1] != slot) link = &fake_ips->slots[*link - 1].next;
    *link = slot->next;
    free(slot->name);
}

static const struct name_slot *slot_for(struct fake_ips *fake_ips, const char *name) {
    uint16_t *bucket = bucket_of(fake_ips, name);
    for (uint16_t at = *bucket; at; at = fake_ips->slots[at - 1].next)
        if (text_equal(fake_ips->slots[at - 1].name, name)) return &fake_ips->slots[at - 1];
    char *copy = strdup(name);
    if (!copy) return NULL;
    uint32_t offset = next_offset(fake_ips);
    struct name_slot *slot = &fake_ips->slots[index_of(fake_ips, offset)];
    if (slot->name) evict(fake_ips, slot);
    *slot = (struct name_slot){copy, offset, *bucket};
    *bucket = (uint16_t)(index_of(fake_ips, offset) + 1);
    return slot;
}

bool fake_ip_address(struct fake_ips *fake_ips, const char *name, struct address *out) {
    const struct name_slot *slot = slot_for(fake_ips, name);
    if (slot) *out = address_of_v4(&(uint32_t){htonl(FIRST_FAKE_IP + slot->offset)});
    return slot;
}

static uint32_t offset_of(const struct address *address) {
    uint32_t number = 0;
    memcpy(&number, address->bytes + MAPPED_BITS / 8, sizeof number);
    return address_is_v4(address) ? ntohl(number) - FIRST_FAKE_IP : UINT32_MAX;
}

bool fake_ip_is_synthetic(const struct address *address) { return offset_of(address) < FAKE_IP_COUNT; }

const char *fake_ip_find(const struct fake_ips *fake_ips, const struct address *address) {
    const struct name_slot *slot = &fake_ips->slots[index_of(fake_ips, offset_of(address))];
    return slot->offset == offset_of(address) ? slot->name : NULL;
}
