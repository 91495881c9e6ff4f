/* A stored receipt, and what checking it finds. */
#pragma once

#include "base/format/json_read.h"

struct audit {
    struct json_object *receipt;
    const char *seal, *seal_detail; /* holds, mismatch or uncomputable */
    strings defects;
    const char *log_state, *log_detail; /* matches, mismatch, missing, unreadable or unbound */
    struct buffer log;                  /* if it matches */
};

/* False if it cannot be read as a receipt at all. The log is looked for beside it, if `with_log`. */
MUST_USE bool audit_receipt(const char *path, bool with_log, struct audit *out, struct error *err);
/* The seal holds, the rules are kept, and no log contradicts it. */
bool audit_passes(const struct audit *audit);
/* The log's events, as an array; NULL on failure. */
struct json_object *audit_events(const struct audit *audit, struct error *err);

/* For people. Each takes any content. */
const char *audit_text(const struct audit *audit, const char *path_in_body);
bool audit_saw_the_end(const struct audit *audit);
const char *audit_outcome(const struct audit *audit);
const char *audit_posture(const struct audit *audit);
const char *audit_time(time_t seconds);
