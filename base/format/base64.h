/* Base64, as RFC 4648 has it. Nothing here allocates. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>

#define BASE64_SIZE(length) (((length) + 2) / 3 * 4 + 1)

/* `out` holds BASE64_SIZE(length), and ends in a NUL. */
void base64_encode(const void *data, size_t length, char *out);
/* Skips white space. `out` holds `length` bytes. */
MUST_USE bool base64_decode(const char *text, size_t length, void *out, size_t *size);
