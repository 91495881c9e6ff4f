#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { DESCRIPTION_ROOM = 64 };

__attribute__((format(printf, 4, 0))) static void fill(struct error *err, enum error_code code, int errnum,
                                                       const char *format, va_list args) {
    vsnprintf(err->text, sizeof err->text - DESCRIPTION_ROOM, format, args);
    err->errnum = errnum;
    err->code = code;
    size_t used = strlen(err->text);
    if (errnum) snprintf(err->text + used, sizeof err->text - used, ": %s", strerror(errnum));
}

bool error_set(struct error *err, int errnum, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fill(err, ERROR_OTHER, errnum, format, args);
    va_end(args);
    return false;
}

bool error_set_code(struct error *err, enum error_code code, int errnum, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fill(err, code, errnum, format, args);
    va_end(args);
    return false;
}

bool error_wrap(struct error *err, const char *context) {
    struct error inner = *err;
    error_set_code(err, inner.code, 0, "%s: %s", context, inner.text);
    err->errnum = inner.errnum;
    return false;
}
