#include "backends/common/keystore.h"

#include "base/format/base64.h"
#include "base/format/pem.h"

#include <endian.h>
#include <sha1.h>

static const char heading[] = "\xfe\xed\xfe\xed\0\0\0\2";
enum { HEADING_BYTES = sizeof heading - 1, ENTRIES_AT = HEADING_BYTES + 4, TRUSTED_CERTIFICATE = 2 };

bool keystore_is_one(struct bytes content) {
    return content.length >= ENTRIES_AT + SHA1_DIGEST_LENGTH &&
           memcmp(content.data, heading, HEADING_BYTES) == 0;
}

static const char *pem_of(const uint8_t *der, size_t length) {
    enum { LINE_BYTES = 48 };
    struct buffer block = {0};
    buffer_printf(&block, "-----BEGIN CERTIFICATE-----\n");
    for (size_t at = 0; at < length; at += LINE_BYTES) {
        char line[BASE64_SIZE(LINE_BYTES)];
        base64_encode(der + at, length - at < LINE_BYTES ? length - at : LINE_BYTES, line);
        buffer_add(&block, line, strlen(line));
        buffer_add(&block, "\n", 1);
    }
    buffer_printf(&block, "-----END CERTIFICATE-----\n");
    return block.data;
}

/* Each format names a certificate's type, and then gives lengths of a fixed width: JKS as "X.509", and PKCS
 * #12 as the OID x509Certificate. The certificate is a SEQUENCE with a length of two bytes. */
void keystore_certificates(struct bytes content, strings *out) {
    static const char jks[] = "\0\5X.509", pkcs12[] = "\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";
    enum { JKS_LENGTHS = 4, PKCS12_LENGTHS = 8, SEQUENCE_HEAD = 4 };
    bool is_jks = keystore_is_one(content);
    const struct bytes type =
        is_jks ? (struct bytes){jks, sizeof jks - 1} : (struct bytes){pkcs12, sizeof pkcs12 - 1};
    size_t lengths = is_jks ? JKS_LENGTHS : PKCS12_LENGTHS;
    if (!content.length) return;
    const uint8_t *at = content.data, *end = at + content.length;
    while ((at = memmem(at, (size_t)(end - at), type.data, type.length))) {
        at += type.length;
        if ((size_t)(end - at) < lengths + SEQUENCE_HEAD) return;
        const uint8_t *der = at + lengths;
        size_t length = SEQUENCE_HEAD + ((size_t)der[2] << 8 | der[3]);
        if (der[0] != 0x30 || der[1] != 0x82 || length > (size_t)(end - der)) continue;
        PUSH(out, pem_of(der, length));
        at = der + length;
    }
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
