#include "backends/common/keystore.h"

#include "base/format/pem.h"

#include <endian.h>
#include <sha1.h>

static const char heading[] = "\xfe\xed\xfe\xed\0\0\0\2";
enum { HEADING_BYTES = sizeof heading - 1, ENTRIES_AT = HEADING_BYTES + 4, TRUSTED_CERTIFICATE = 2 };

bool keystore_is_one(struct bytes content) {
    return content.length >= ENTRIES_AT + SHA1_DIGEST_LENGTH &&
           memcmp(content.data, heading, HEADING_BYTES) == 0;
}

static void add_number(struct buffer *out, uint64_t value, size_t width) {
    uint64_t big = htobe64(value);
    buffer_add(out, (const char *)&big + sizeof big - width, width);
}

static void add_name(struct buffer *out, const char *text) {
    add_number(out, strlen(text), 2);
    buffer_add(out, text, strlen(text));
}

/* Java verifies the checksum if it is given a password, which by custom is "changeit". The format hashes that
 * as UTF-16, followed by a fixed phrase. */
static void add_checksum(struct buffer *out) {
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1_CTX context;
    SHA1Init(&context);
    SHA1Update(&context, (const uint8_t *)salt, sizeof salt - 1);
    SHA1Update(&context, (const uint8_t *)out->data, out->length);
    SHA1Final(digest, &context);
    buffer_add(out, digest, sizeof digest);
}

struct bytes keystore_extend(struct bytes base, const strings *certificates) {
    struct buffer out = {0};
    uint32_t count = 0;
    buffer_add(&out, heading, HEADING_BYTES);
    add_number(&out, 0, sizeof count);
    if (base.length) {
        memcpy(&count, (const char *)base.data + HEADING_BYTES, sizeof count);
        count = be32toh(count);
        buffer_add(&out, (const char *)base.data + ENTRIES_AT, base.length - ENTRIES_AT - SHA1_DIGEST_LENGTH);
    }
    EACH (block, certificates) {
        struct bytes der = pem_decode(*block);
        if (!der.length) continue;
        add_number(&out, TRUSTED_CERTIFICATE, 4);
        add_name(&out, text_format("aasm-%u", count++));
        add_number(&out, 0, 8); /* when it was added */
        add_name(&out, "X.509");
        add_number(&out, der.length, 4);
        buffer_add(&out, der.data, der.length);
    }
    memcpy(out.data + HEADING_BYTES, &(uint32_t){htobe32(count)}, sizeof count);
    add_checksum(&out);
    return (struct bytes){out.data, out.length};
}
