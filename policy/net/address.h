/* IP addresses, and how specifically a policy has to name one before the proxy may connect to it. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdint.h>

enum { ADDRESS_BITS = 128, MAPPED_BITS = 96 };

/* IPv4 is mapped into IPv6. */
struct address {
    uint8_t bytes[16];
};

/* What an entry of an allowlist reaches, and what an address needs. Each includes those before it. */
enum reach {
    REACH_PUBLIC,  /* any entry */
    REACH_PRIVATE, /* a range, or a pin: private networks, loopback, and the host itself */
    REACH_EXACT,   /* the one address: link-local and metadata services */
    REACH_NEVER,   /* not a host: unspecified, multicast and broadcast */
};

/* The address's own width in bits, or 0 if `text` is not an address in its standard form. */
unsigned address_parse(const char *text, struct address *out);
const char *address_text(const struct address *address, char out[INET6_ADDRSTRLEN]);
struct address address_of_v4(const void *four_bytes);
bool address_is_v4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_bit(const struct address *address, unsigned bit);
bool address_within(const struct address *address, const struct address *base, unsigned prefix);
/* The IPv4 address that a NAT64 or 6to4 address leads to, or else the address itself. */
struct address address_unwrapped(const struct address *address);
/* From the address alone. Whether it is one of the host's own is for the caller to find out. */
enum reach address_needs(const struct address *address);
