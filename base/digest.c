#include "base/digest.h"

#include "base/text.h"

#include <sha2.h>

const char *digest_hex(const char *text) {
    return SHA256Data((const uint8_t *)text, strlen(text), mem_alloc(SHA256_DIGEST_STRING_LENGTH, 1));
}
