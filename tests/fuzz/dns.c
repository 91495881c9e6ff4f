/* A DNS query, and its reply. The same bytes also serve as a name server's reply, and as a hosts file. */
#include "netns/proxy/dial/hosts_file.h"
#include "netns/proxy/dns/records.h"
#include "tests/fuzz/common/input.h"

static void copy_records(struct bytes upstream, enum dns_type type, size_t room) {
    static const char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\x21\0\1";
    uint8_t *message = memcpy(arena_alloc(room, 1), query, sizeof query - 1);
    struct dns_question question;
    REQUIRE(dns_parse(message, sizeof query - 1, &question) == DNS_OK);
    size_t bare = dns_reply(message, &question, DNS_OK, NULL),
           length = dns_add_records(message, bare, room, type, upstream);
    bool has_records = message[DNS_COUNTS_AT + 2] || message[DNS_COUNTS_AT + 3];
    REQUIRE(length >= bare && length <= room && has_records == (length > bare));
}

void fuzz(struct bytes input) {
    struct address found;
    for (struct bytes rest = input; hosts_file_next(&rest, "a.test", &found);)
        REQUIRE(rest.length < input.length);
    copy_records(input, DNS_TYPE_SRV, MAX_DNS_DATAGRAM_REPLY);
    copy_records(input, DNS_TYPE_TXT, MAX_DNS_DATAGRAM_REPLY);
    copy_records(input, DNS_TYPE_SRV, MAX_DNS_STREAM_REPLY);
    size_t length = input.length < MAX_DNS_BYTES ? input.length : MAX_DNS_BYTES;
    struct dns_question question = {0};
    enum dns_code code = dns_parse(input.data, length, &question);
    if (code == DNS_IGNORE) return;
    const struct address address = address_of_v4("\xc6\x12\x01\x01");
    uint8_t *message = memcpy(arena_alloc(MAX_DNS_BYTES, 1), input.data, length);
    REQUIRE(dns_reply(message, &question, code,
                      code == DNS_OK && question.type == DNS_TYPE_A ? &address : NULL) <= MAX_DNS_BYTES);
}
