#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { DESCRIPTION_ROOM = 64 };

bool error_set(struct error *err, int errnum, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text - DESCRIPTION_ROOM, format, args);
    va_end(args);
    err->errnum = errnum;
    size_t used = strlen(err->text);
    if (errnum) snprintf(err->text + used, sizeof err->text - used, ": %s", strerror(errnum));
    return false;
}

bool error_wrap(struct error *err, const char *context) {
    struct error inner = *err;
    bool result = error_set(err, 0, "%s: %s", context, inner.text);
    err->errnum = inner.errnum;
    return result;
}
