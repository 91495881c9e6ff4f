#include "policy/net/address.h"

#include "base/macros.h"

#include <string.h>

enum { V4_AT = 12 };

#define V4(a, b, c, d, bits) {{[10] = 0xff, 0xff, a, b, c, d}}, MAPPED_BITS + (bits)

static const struct address mapped = {{[10] = 0xff, 0xff}};

/* The first match counts. No block that IANA's special-purpose registries mark as not globally reachable is
 * public, but for 198.18.0.0/15: VPN clients resolve every name into it. */
static const struct {
    struct address base;
    unsigned prefix;
    enum reach needs;
} special[] = {
    {V4(0, 0, 0, 0, 8), REACH_NEVER},
    {V4(224, 0, 0, 0, 4), REACH_NEVER},
    {V4(255, 255, 255, 255, 32), REACH_NEVER},
    {V4(169, 254, 0, 0, 16), REACH_EXACT},
    {V4(168, 63, 129, 16, 32), REACH_EXACT},   /* Azure */
    {V4(100, 100, 100, 200, 32), REACH_EXACT}, /* Alibaba Cloud */
    {V4(192, 0, 0, 192, 32), REACH_EXACT},     /* Oracle Cloud */
    {V4(10, 0, 0, 0, 8), REACH_PRIVATE},
    {V4(100, 64, 0, 0, 10), REACH_PRIVATE},
    {V4(127, 0, 0, 0, 8), REACH_PRIVATE},
    {V4(172, 16, 0, 0, 12), REACH_PRIVATE},
    {V4(192, 0, 0, 0, 24), REACH_PRIVATE},
    {V4(192, 0, 2, 0, 24), REACH_PRIVATE},
    {V4(192, 88, 99, 0, 24), REACH_PRIVATE}, /* 6a44 and 6to4 relays */
    {V4(192, 168, 0, 0, 16), REACH_PRIVATE},
    {V4(198, 51, 100, 0, 24), REACH_PRIVATE},
    {V4(203, 0, 113, 0, 24), REACH_PRIVATE},
    {V4(240, 0, 0, 0, 4), REACH_PRIVATE},
    {V4(0, 0, 0, 0, 0), REACH_PUBLIC},

    {{{0}}, 128, REACH_NEVER},
    {{{0xff}}, 8, REACH_NEVER},
    {{{0xfe, 0x80}}, 10, REACH_EXACT},
    {{{0xfd, 0x00, 0x0e, 0xc2}}, 32, REACH_EXACT},                                 /* AWS */
    {{{0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54}}, 128, REACH_EXACT},             /* Google Cloud */
    {{{0xfd, 0x00, 0x00, 0xc1, [12] = 0xa9, 0xfe, 0xa9, 0xfe}}, 128, REACH_EXACT}, /* Oracle Cloud */
    {{{0x20, 0x01, 0x0d, 0xb8}}, 32, REACH_PRIVATE},
    {{{0x20, 0x01}}, 23, REACH_PRIVATE}, /* IETF protocols, such as Teredo and benchmarking */
    {{{0x3f, 0xff}}, 20, REACH_PRIVATE}, /* documentation */
    {{{0x20}}, 3, REACH_PUBLIC},
};

unsigned address_parse(const char *text, struct address *out) {
    if (inet_pton(AF_INET6, text, out->bytes) == 1) return ADDRESS_BITS;
    *out = mapped;
    return inet_pton(AF_INET, text, out->bytes + V4_AT) == 1 ? ADDRESS_BITS - MAPPED_BITS : 0;
}

const char *address_text(const struct address *address, char out[INET6_ADDRSTRLEN]) {
    bool v4 = address_is_v4(address);
    return inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? V4_AT : 0), out, INET6_ADDRSTRLEN);
}

struct address address_of_v4(const void *four_bytes) {
    struct address address = mapped;
    memcpy(address.bytes + V4_AT, four_bytes, sizeof address.bytes - V4_AT);
    return address;
}

bool address_is_v4(const struct address *address) { return address_within(address, &mapped, MAPPED_BITS); }

bool address_is_loopback(const struct address *address) {
    static const struct address one = {{[15] = 1}};
    return address_is_v4(address) ? address->bytes[V4_AT] == 127
                                  : address_within(address, &one, ADDRESS_BITS);
}

bool address_bit(const struct address *address, unsigned bit) {
    return address->bytes[bit / 8] >> (7 - bit % 8) & 1;
}

bool address_within(const struct address *address, const struct address *base, unsigned prefix) {
    unsigned whole = prefix / 8, rest = prefix % 8;
    return memcmp(address->bytes, base->bytes, whole) == 0 &&
           (!rest || (address->bytes[whole] ^ base->bytes[whole]) >> (8 - rest) == 0);
}

struct address address_unwrapped(const struct address *address) {
    static const struct address nat64 = {{0x00, 0x64, 0xff, 0x9b}}, six_to_four = {{0x20, 0x02}};
    if (address_within(address, &nat64, MAPPED_BITS)) return address_of_v4(address->bytes + V4_AT);
    return address_within(address, &six_to_four, 16) ? address_of_v4(address->bytes + 2) : *address;
}

enum reach address_needs(const struct address *address) {
    struct address real = address_unwrapped(address);
    for (size_t i = 0; i < COUNT(special); i++)
        if (address_within(&real, &special[i].base, special[i].prefix)) return special[i].needs;
    return REACH_PRIVATE;
}
