/* Verifies and counts the receipts beneath a directory. Its memory does not grow with their number. */
#pragma once

#include "runner/attestation/signature.h"
#include "runner/receipts/denial_counts.h"

enum { MAX_SUMMARY_DEPTH = 16, MAX_LISTED_PROBLEMS = 20 };

enum run_outcome {
    RUN_SUCCEEDED,
    RUN_FAILED,
    RUN_TIMED_OUT,
    RUN_KILLED,
    RUN_RUNNING,
    RUN_UNOBSERVED,
    RUN_OUTCOME_COUNT
};
enum { SUMMARY_POSTURE_COUNT = 3 };

/* The caller sets the first two members, and zeroes the rest. */
struct receipt_summary {
    const struct signing_key *key; /* or NULL */
    bool allows_unfinished;

    uint64_t receipts, damaged, unreadable, without_log, partly_counted, problem_count;
    uint64_t outcomes[RUN_OUTCOME_COUNT], postures[SUMMARY_POSTURE_COUNT];
    time_t first, last;
    time_t recent; /* a run that ends during the summary is recorded at this time or later */
    struct json_object *problems;
    struct denial_counts denials;
};

MUST_USE bool receipt_summary_read(struct receipt_summary *summary, const char *directory, struct error *err);
/* There is a receipt, and no problem. */
bool receipt_summary_passes(const struct receipt_summary *summary);
/* With the commonest `limit` denials. */
struct json_object *receipt_summary_json(const struct receipt_summary *summary, size_t limit);
const char *receipt_summary_text(struct json_object *json);
