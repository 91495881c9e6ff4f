/* The TCP segments that open and refuse a connection, as bytes. Pure. */
#pragma once

#include "policy/net/address.h"

#include <stddef.h>

/* Only headers are read. An IPv4 header and a TCP header each have at most 60 bytes. */
enum { MAX_TCP_HEADER = 60, MAX_PACKET = 160 };

struct segment {
    struct address source, destination;
    uint16_t source_port, destination_port;
    uint32_t sequence;
    bool is_reset; /* otherwise it is a SYN */
    uint8_t header[MAX_TCP_HEADER];
    size_t header_length;
};

struct packet {
    uint8_t bytes[MAX_PACKET];
    size_t length;
    struct address to;
};

/* False unless it is a SYN or a reset, with no ACK. The first starts at the TCP header, and leaves the
 * addresses alone. */
bool segment_parse_tcp(const uint8_t *bytes, size_t length, struct segment *out);
bool segment_parse_ipv4(const uint8_t *bytes, size_t length, struct segment *out);
/* The SYN again, with no data: a client sends that once more after the handshake. */
struct packet segment_repeat(const struct segment *syn);
/* The answer of a closed port. */
struct packet segment_reset(const struct segment *syn);
/* The ICMP error that fails a connect with ENETUNREACH, or else with EHOSTUNREACH. */
struct packet segment_unreachable(const struct segment *syn, bool whole_network);
