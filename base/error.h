#pragma once

#include "base/macros.h"

#include <stdbool.h>

/* The failures that a caller tells apart. No caller looks into an error's text. */
enum error_code {
    ERROR_OTHER,
    ERROR_NAMESPACES,       /* they could not be created */
    ERROR_PROC,             /* /proc could not be mounted or read */
    ERROR_DUMPABLE,         /* a process could not make itself non-dumpable */
    ERROR_MAY_HAVE_STARTED, /* init ended after the program was released, and did not say whether that was
                               executed */
};

/* Fixed in size, so that it needs no freeing and crosses a socket in one write. */
struct error {
    int errnum;
    enum error_code code;
    char text[1016];
};

/* These all return false. A non-zero errnum has its description appended to the text. */
bool error_set(struct error *err, int errnum, const char *format, ...) PRINTF(3);
bool error_set_code(struct error *err, enum error_code code, int errnum, const char *format, ...) PRINTF(4);
/* Prefixes the text, and keeps the errnum and the code. */
bool error_wrap(struct error *err, const char *context);
