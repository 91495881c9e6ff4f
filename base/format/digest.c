#include "base/format/digest.h"

#include "base/text.h"

#include <sha2.h>

const char *digest_hex_of(const void *data, size_t length) {
    return SHA256Data(data, length, arena_alloc(SHA256_DIGEST_STRING_LENGTH, 1));
}

const char *digest_hex_of_file(const char *path) {
    return SHA256File(path, arena_alloc(SHA256_DIGEST_STRING_LENGTH, 1));
}

const char *digest_hex(const char *text) { return digest_hex_of(text, strlen(text)); }

const char *digest_sha256(const void *data, size_t length) {
    return text_format("sha256:%s", digest_hex_of(data, length));
}
