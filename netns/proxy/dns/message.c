#include "netns/proxy/dns/message.h"

enum { HEADER_BYTES = 12, FLAGS_AT = 2, COUNTS_AT = 4, MAX_LABEL = 63, TYPE_AND_CLASS_BYTES = 4 };
enum {
    FLAG_REPLY = 0x80,
    OPCODE_MASK = 0x78,
    FLAG_AUTHORITATIVE = 0x04,
    FLAG_RECURSE = 0x01,
    FLAG_CAN_RECURSE = 0x80
};
enum { TYPE_A = 1, CLASS_INTERNET = 1, TTL_SECONDS = 60, POINTER = 0xc0 };

enum dns_code dns_parse(const uint8_t *query, size_t length, struct dns_question *out) {
    static const uint8_t address_question[] = {0, TYPE_A, 0, CLASS_INTERNET};
    char name[MAX_HOST_NAME + 1];
    size_t at = HEADER_BYTES, used = 0;
    bool dotted_label = false;
    *out = (struct dns_question){.end = HEADER_BYTES};
    if (length < HEADER_BYTES || query[FLAGS_AT] & FLAG_REPLY) return DNS_IGNORE;
    if (query[FLAGS_AT] & OPCODE_MASK) return DNS_NOT_IMPLEMENTED;
    if (query[COUNTS_AT] != 0 || query[COUNTS_AT + 1] != 1) return DNS_FORMAT_ERROR;
    /* A compression pointer is an error too, since no name comes before the question. */
    while (at < length && query[at]) {
        size_t size = query[at++];
        if (size > MAX_LABEL || size > length - at || used + size >= sizeof name) return DNS_FORMAT_ERROR;
        dotted_label |= memchr(query + at, '.', size) != NULL;
        memcpy(name + used, query + at, size);
        at += size;
        used += size;
        name[used++] = '.';
    }
    if (length - at < 1 + TYPE_AND_CLASS_BYTES) return DNS_FORMAT_ERROR;
    out->end = at + 1 + TYPE_AND_CLASS_BYTES;
    out->wants_address = memcmp(query + at + 1, address_question, sizeof address_question) == 0;
    out->is_host_name =
        !dotted_label && endpoint_parse(name, used, 0, &out->name) && *out->name.name && !out->name.port;
    return DNS_OK;
}

size_t dns_reply(uint8_t *message, const struct dns_question *question, enum dns_code code,
                 const struct address *address) {
    static const uint8_t record[] = {POINTER, HEADER_BYTES, 0, TYPE_A, 0, CLASS_INTERNET, 0, 0,
                                     0,       TTL_SECONDS,  0, 4};
    const uint8_t counts[] = {0, question->end > HEADER_BYTES, 0, address != NULL, 0, 0, 0, 0};
    message[FLAGS_AT] = (message[FLAGS_AT] & (OPCODE_MASK | FLAG_RECURSE)) | FLAG_REPLY | FLAG_AUTHORITATIVE;
    message[FLAGS_AT + 1] = (uint8_t)(FLAG_CAN_RECURSE | code);
    memcpy(message + COUNTS_AT, counts, sizeof counts);
    if (!address) return question->end;
    uint8_t *end = mempcpy(message + question->end, record, sizeof record);
    memcpy(end, address->bytes + MAPPED_BITS / 8, 4);
    return question->end + sizeof record + 4;
}
