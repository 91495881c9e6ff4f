#pragma once

#include <stddef.h>

/* SHA-256, as 64 lower-case hex digits. */
const char *digest_hex(const char *text);
const char *digest_hex_of(const void *data, size_t length);
/* NULL if it cannot be read. */
const char *digest_hex_of_file(const char *path);
/* The same after `sha256:`. */
const char *digest_sha256(const void *data, size_t length);
