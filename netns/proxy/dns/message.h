/* DNS queries and their replies, as bytes. Pure. */
#pragma once

#include "policy/net/endpoint.h"

/* A longer query is answered from its start, which holds the whole question. */
enum { MAX_DNS_BYTES = 1232 };
enum { MAX_DNS_DATAGRAM_REPLY = 512, MAX_DNS_STREAM_REPLY = 16 << 10 };
enum { DNS_HEADER_BYTES = 12, DNS_FLAGS_AT = 2, DNS_COUNTS_AT = 4 };
enum { DNS_CLASS_INTERNET = 1, DNS_TTL_SECONDS = 60, DNS_POINTER = 0xc0 };

enum dns_type { DNS_TYPE_A = 1, DNS_TYPE_TXT = 16, DNS_TYPE_SRV = 33 };

enum dns_code {
    DNS_OK = 0,
    DNS_FORMAT_ERROR = 1,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
    DNS_IGNORE = -1
};

struct dns_question {
    size_t end; /* of the part of the query that a reply repeats */
    bool is_host_name;
    uint16_t type; /* 0 in any class but the Internet's */
    struct endpoint name;
};

/* DNS_OK, or else how to answer. */
enum dns_code dns_parse(const uint8_t *query, size_t length, struct dns_question *out);
/* Turns the query into its reply, in a buffer of MAX_DNS_BYTES, and returns the length. `address` may be
 * NULL. */
size_t dns_reply(uint8_t *message, const struct dns_question *question, enum dns_code code,
                 const struct address *address);
