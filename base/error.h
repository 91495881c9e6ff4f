#pragma once

#include "base/macros.h"

#include <stdbool.h>

/* Fixed in size, so that it needs no freeing and crosses a socket in one write. */
struct error {
    int errnum;
    char text[1020];
};

/* Both return false. A non-zero errnum has its description appended to the text. */
MUST_USE bool error_set(struct error *err, int errnum, const char *format, ...) PRINTF(3);
MUST_USE bool error_wrap(struct error *err, const char *context);
