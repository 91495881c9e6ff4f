#pragma once

/* Up to 32 lower-case hex digits that cannot be guessed. NULL, with the cause in errno, on failure. */
const char *random_hex(int digits);
