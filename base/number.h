/* Numbers as people write them. Each parser rejects signs, trailing text and overflow. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

MUST_USE bool number_parse(const char *text, uint64_t maximum, uint64_t *out);
/* Bytes: 4096, 512M, 1.5G, 2GiB. Every suffix is a power of 1024. */
MUST_USE bool number_parse_size(const char *text, uint64_t *out);
/* Seconds: 90, 90s, 10m, 1h30m, 2d. */
MUST_USE bool number_parse_duration(const char *text, uint64_t *out);
/* Thousandths: 2, 0.5. */
MUST_USE bool number_parse_milli(const char *text, uint64_t *out);
