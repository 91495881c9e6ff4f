#include "base/format/base64.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const void *data, size_t length, char *out) {
    const uint8_t *bytes = data;
    for (size_t at = 0; at < length; at += 3) {
        size_t count = length - at < 3 ? length - at : 3;
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++) bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++) *out++ = (char)(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
    }
    *out = '\0';
}

bool base64_decode(const char *text, size_t length, void *out, size_t *size) {
    uint32_t bits = 0, held = 0;
    bool padded = false;
    *size = 0;
    for (const char *at = text; at < text + length; at++) {
        const char *digit = memchr(digits, *at, sizeof digits - 1);
        padded |= *at == '=';
        if (*at == '=' || isspace((unsigned char)*at)) continue;
        if (!digit || padded) return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if ((held += 6) >= 8) ((uint8_t *)out)[(*size)++] = (uint8_t)(bits >> (held -= 8));
    }
    return held != 6;
}
