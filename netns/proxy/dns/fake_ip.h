/* The synthetic addresses that stand for allowed names. */
#pragma once

#include "policy/net/address.h"

/* Beyond this, a new name evicts the oldest, whose address then stops working. */
enum { MAX_FAKE_IPS = 16384, MAX_UNLISTED_FAKE_IPS = 4096 };

/* Zeroed is empty. */
struct fake_ips {
    /* Names that the user has yet to be asked about have a range of their own, so that they evict no other.
     */
    bool is_for_unlisted;
    uint64_t issued;
    uint16_t buckets[MAX_FAKE_IPS]; /* each, and each `next`, is an index plus one, or 0 */
    struct name_slot {
        char *name;
        uint32_t offset; /* from the first synthetic address */
        uint16_t next;
    } slots[MAX_FAKE_IPS];
};

/* False if memory has run out. */
bool fake_ip_address(struct fake_ips *fake_ips, const char *name, struct address *out);
bool fake_ip_is_synthetic(const struct address *address);
/* NULL if the address stands for no name. */
const char *fake_ip_find(const struct fake_ips *fake_ips, const struct address *address);
