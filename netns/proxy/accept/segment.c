#include "netns/proxy/accept/segment.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <string.h>

enum { WORD_BYTES = 4, V4_AT = MAPPED_BITS / 8, HOPS = 64, ICMP_HEADER = 8, ICMP_CHECKSUM_AT = 2 };

bool segment_parse_tcp(const uint8_t *bytes, size_t length, struct segment *out) {
    struct tcphdr tcp;
    if (length < sizeof tcp) return false;
    memcpy(&tcp, bytes, sizeof tcp);
    out->header_length = (size_t)tcp.th_off * WORD_BYTES;
    if (out->header_length < sizeof tcp || out->header_length > length) return false;
    memcpy(out->header, bytes, out->header_length);
    out->source_port = ntohs(tcp.th_sport);
    out->destination_port = ntohs(tcp.th_dport);
    out->sequence = ntohl(tcp.th_seq);
    out->is_reset = tcp.th_flags & TH_RST;
    return tcp.th_flags & (TH_SYN | TH_RST) && !(tcp.th_flags & (TH_ACK | TH_FIN));
}

bool segment_parse_ipv4(const uint8_t *bytes, size_t length, struct segment *out) {
    struct iphdr ip;
    if (length < sizeof ip) return false;
    memcpy(&ip, bytes, sizeof ip);
    size_t skipped = (size_t)ip.ihl * WORD_BYTES;
    out->source = address_of_v4(&ip.saddr);
    out->destination = address_of_v4(&ip.daddr);
    return skipped >= sizeof ip && skipped <= length &&
           segment_parse_tcp(bytes + skipped, length - skipped, out);
}

/* RFC 1071. Every length here is even. */
static uint32_t add_words(uint32_t sum, const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i += 2) sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
    while (sum >> 16) sum = (sum & UINT16_MAX) + (sum >> 16);
    return sum;
}

/* The kernel fills in an IPv4 header's checksum. */
static size_t put_ip_header(uint8_t *into, const struct address *from, const struct address *to,
                            uint8_t protocol, size_t length) {
    if (address_is_v4(to)) {
        struct iphdr ip = {.version = IPVERSION, .ihl = sizeof ip / WORD_BYTES, .ttl = HOPS};
        ip.protocol = protocol;
        ip.tot_len = htons((uint16_t)(sizeof ip + length));
        memcpy(&ip.saddr, from->bytes + V4_AT, sizeof ip.saddr);
        memcpy(&ip.daddr, to->bytes + V4_AT, sizeof ip.daddr);
        memcpy(into, &ip, sizeof ip);
        return sizeof ip;
    }
    struct ip6_hdr ip = {0};
    ip.ip6_vfc = 6 << 4;
    ip.ip6_plen = htons((uint16_t)length);
    ip.ip6_nxt = protocol;
    ip.ip6_hlim = HOPS;
    memcpy(&ip.ip6_src, from->bytes, sizeof from->bytes);
    memcpy(&ip.ip6_dst, to->bytes, sizeof to->bytes);
    memcpy(into, &ip, sizeof ip);
    return sizeof ip;
}

static struct packet packet_of(const struct address *from, const struct address *to, uint8_t protocol,
                               const void *payload, size_t length) {
    struct packet packet = {.to = *to};
    size_t header = put_ip_header(packet.bytes, from, to, protocol, length);
    uint8_t *body = memcpy(packet.bytes + header, payload, length),
            *checksum = body + (protocol == IPPROTO_TCP ? offsetof(struct tcphdr, th_sum) : ICMP_CHECKSUM_AT);
    uint32_t sum = 0;
    if (protocol != IPPROTO_ICMP) {
        size_t at = address_is_v4(to) ? V4_AT : 0;
        sum = add_words(protocol + (uint32_t)length, from->bytes + at, sizeof from->bytes - at);
        sum = add_words(sum, to->bytes + at, sizeof to->bytes - at);
    }
    checksum[0] = checksum[1] = 0;
    sum = ~add_words(sum, body, length);
    checksum[0] = (uint8_t)(sum >> 8);
    checksum[1] = (uint8_t)sum;
    packet.length = header + length;
    return packet;
}

struct packet segment_repeat(const struct segment *syn) {
    return packet_of(&syn->source, &syn->destination, IPPROTO_TCP, syn->header, syn->header_length);
}

struct packet segment_reset(const struct segment *syn) {
    const struct tcphdr tcp = {.th_sport = htons(syn->destination_port),
                               .th_dport = htons(syn->source_port),
                               .th_ack = htonl(syn->sequence + 1),
                               .th_off = sizeof tcp / WORD_BYTES,
                               .th_flags = TH_RST | TH_ACK};
    return packet_of(&syn->destination, &syn->source, IPPROTO_TCP, &tcp, sizeof tcp);
}

struct packet segment_unreachable(const struct segment *syn, bool whole_network) {
    const struct packet quoted = segment_repeat(syn);
    bool v4 = address_is_v4(&syn->source);
    uint8_t message[MAX_PACKET] = {v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH};
    if (v4) message[1] = whole_network ? ICMP_NET_UNREACH : ICMP_HOST_UNREACH;
    if (!v4) message[1] = whole_network ? ICMP6_DST_UNREACH_NOROUTE : ICMP6_DST_UNREACH_ADDR;
    memcpy(message + ICMP_HEADER, quoted.bytes, quoted.length);
    return packet_of(&syn->destination, &syn->source, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, message,
                     ICMP_HEADER + quoted.length);
}
