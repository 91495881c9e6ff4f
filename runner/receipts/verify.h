/* A stored receipt, and what checking it finds. */
#pragma once

#include "runner/receipts/tagged.h"

struct verification {
    struct json_object *receipt;
    struct buffer text; /* its bytes */
    const char *stem;   /* the path of each of the run's files, less its suffix */
    bool is_running;
    const char *seal, *seal_detail; /* holds, mismatch or uncomputable */
    strings defects;
    const char *log_state, *log_detail; /* matches, unsealed, mismatch, missing, unreadable or unbound */
    struct buffer log;                  /* in the first two */
};

/* False if it cannot be read as a receipt at all. The log is looked for beside it, if `with_log`. */
MUST_USE bool verify_receipt(const char *path, bool with_log, struct verification *out, struct error *err);
/* The seal holds, the rules are kept, and no log contradicts it. */
bool verification_passes(const struct verification *verification);
/* The log's events, as an array, with each repeat added to the event that it repeats; NULL on failure. */
struct json_object *verification_events(const struct verification *verification, struct error *err);

/* Text for display. These accept a receipt with any content. */
const char *verification_text(const struct verification *verification, const char *path_in_body);
bool verification_saw_the_end(const struct verification *verification);
/* finished, running or unobserved. */
const char *verification_progress(const struct verification *verification);
const char *verification_outcome(const struct verification *verification);
const char *verification_posture(const struct verification *verification);
const char *verification_time(time_t seconds);
