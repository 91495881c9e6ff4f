#include "policy/diagnostics.h"

const char *origin_text(const struct origin *origin) {
    return origin->line ? text_format("%s:%u:%u", origin->source, origin->line, origin->column)
                        : origin->source;
}

static void record(strings *lines, const struct origin *origin, const char *message) {
    if (lines->count < MAX_DIAGNOSTICS)
        PUSH(lines, origin ? text_format("%s: %s", origin_text(origin), message) : message);
}

void diagnose_error(struct diagnostics *found, const struct origin *origin, const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(&found->errors, origin, text_vformat(format, args));
    va_end(args);
    found->error_count++;
}

void diagnose_warning(struct diagnostics *found, const struct origin *origin, const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(&found->warnings, origin, text_vformat(format, args));
    va_end(args);
}

void diagnose_gateway_error(struct diagnostics *found, const struct origin *origin, const char *message) {
    record(&found->gateway_errors, origin, message);
}
