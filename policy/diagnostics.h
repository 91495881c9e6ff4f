/* Where a rule was written, and the errors and warnings about a policy. */
#pragma once

#include "base/text.h"

enum { MAX_DIAGNOSTICS = 1000 };

enum author { BY_OPERATOR, BY_SYSTEM, BY_PROFILE, BY_FLAG, BY_AASM };

struct origin {
    enum author author;
    const char *source;    /* a file, a profile or a flag */
    unsigned line, column; /* from 1; 0 if the source has no lines */
};

/* Each line starts with its origin. Lines past MAX_DIAGNOSTICS are counted but not kept. */
struct diagnostics {
    strings errors, warnings;
    strings gateway_errors; /* errors in `policy validate`, and warnings elsewhere */
    size_t error_count;
};

const char *origin_text(const struct origin *origin);
/* `origin` may be NULL. */
void diagnose_error(struct diagnostics *found, const struct origin *origin, const char *format, ...)
    PRINTF(3);
void diagnose_warning(struct diagnostics *found, const struct origin *origin, const char *format, ...)
    PRINTF(3);
void diagnose_gateway_error(struct diagnostics *found, const struct origin *origin, const char *message);
