/* The synthetic addresses that stand for allowed names. */
#pragma once

#include "policy/net/address.h"

/* Beyond this, a new name takes the place of the oldest, whose address then leads nowhere. */
enum { MAX_NAMES = 16384 };

/* Zeroed is empty. */
struct names {
    uint64_t issued;
    uint16_t buckets[MAX_NAMES]; /* each, and each `next`, is an index plus one, or 0 */
    struct name_slot {
        char *name;
        uint32_t offset; /* from the first synthetic address */
        uint16_t next;
    } slots[MAX_NAMES];
};

/* False if memory has run out. */
bool names_address(struct names *names, const char *name, struct address *out);
bool names_is_synthetic(const struct address *address);
/* NULL if the address stands for no name. */
const char *names_find(const struct names *names, const struct address *address);
