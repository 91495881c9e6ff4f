#pragma once

/* SHA-256, as 64 lower-case hex digits. */
const char *digest_hex(const char *text);
