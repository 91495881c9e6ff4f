#include "netns/proxy/dns/message.h"

enum { MAX_LABEL = 63, TYPE_AND_CLASS_BYTES = 4 };
enum {
    FLAG_REPLY = 0x80,
    OPCODE_MASK = 0x78,
    FLAG_AUTHORITATIVE = 0x04,
    FLAG_RECURSE = 0x01,
    FLAG_CAN_RECURSE = 0x80
};

enum dns_code dns_parse(const uint8_t *query, size_t length, struct dns_question *out) {
    char name[MAX_HOST_NAME + 1];
    size_t at = DNS_HEADER_BYTES, used = 0;
    bool dotted_label = false;
    *out = (struct dns_question){.end = DNS_HEADER_BYTES};
    if (length < DNS_HEADER_BYTES || query[DNS_FLAGS_AT] & FLAG_REPLY) return DNS_IGNORE;
    if (query[DNS_FLAGS_AT] & OPCODE_MASK) return DNS_NOT_IMPLEMENTED;
    if (query[DNS_COUNTS_AT] != 0 || query[DNS_COUNTS_AT + 1] != 1) return DNS_FORMAT_ERROR;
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
    const uint8_t *type = query + at + 1, *class = type + 2;
    if ((class[0] << 8 | class[1]) == DNS_CLASS_INTERNET) out->type = (uint16_t)(type[0] << 8 | type[1]);
    out->is_host_name =
        !dotted_label && endpoint_parse(name, used, 0, &out->name) && *out->name.name && !out->name.port;
    return DNS_OK;
}

size_t dns_reply(uint8_t *message, const struct dns_question *question, enum dns_code code,
                 const struct address *address) {
    static const uint8_t record[] = {
        DNS_POINTER, DNS_HEADER_BYTES, 0, DNS_TYPE_A, 0, DNS_CLASS_INTERNET, 0, 0, 0, DNS_TTL_SECONDS, 0, 4};
    const uint8_t counts[] = {0, question->end > DNS_HEADER_BYTES, 0, address != NULL, 0, 0, 0, 0};
    message[DNS_FLAGS_AT] =
        (message[DNS_FLAGS_AT] & (OPCODE_MASK | FLAG_RECURSE)) | FLAG_REPLY | FLAG_AUTHORITATIVE;
    message[DNS_FLAGS_AT + 1] = (uint8_t)(FLAG_CAN_RECURSE | code);
    memcpy(message + DNS_COUNTS_AT, counts, sizeof counts);
    if (!address) return question->end;
    uint8_t *end = mempcpy(message + question->end, record, sizeof record);
    memcpy(end, address->bytes + MAPPED_BITS / 8, 4);
    return question->end + sizeof record + 4;
}
