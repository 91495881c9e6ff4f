/* A DNS query, and its reply. */
#include "netns/proxy/dns/message.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    size_t length = input.length < MAX_DNS_BYTES ? input.length : MAX_DNS_BYTES;
    struct dns_question question = {0};
    enum dns_code code = dns_parse(input.data, length, &question);
    if (code == DNS_IGNORE) return;
    const struct address address = address_of_v4("\xc6\x12\x01\x01");
    uint8_t *message = memcpy(arena_alloc(MAX_DNS_BYTES, 1), input.data, length);
    REQUIRE(dns_reply(message, &question, code, code == DNS_OK && question.wants_address ? &address : NULL) <=
            MAX_DNS_BYTES);
}
