/* DNS queries and their replies, as bytes. Pure. */
#pragma once

#include "policy/net/endpoint.h"

/* A longer query is answered from its start, which holds the whole question. */
enum { MAX_DNS_BYTES = 1232 };

enum dns_code {
    DNS_OK = 0,
    DNS_FORMAT_ERROR = 1,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
    DNS_IGNORE = -1
};

struct dns_question {
    size_t end; /* of the part of the query that a reply repeats */
    bool is_host_name, wants_address;
    struct endpoint name;
};

/* DNS_OK, or else how to answer. */
enum dns_code dns_parse(const uint8_t *query, size_t length, struct dns_question *out);
/* Turns the query into its reply, in a buffer of MAX_DNS_BYTES, and returns the length. `address` may be
 * NULL. */
size_t dns_reply(uint8_t *message, const struct dns_question *question, enum dns_code code,
                 const struct address *address);
