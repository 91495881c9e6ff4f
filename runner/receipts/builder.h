/* Builds a run's receipt, which holds no argument and no variable's value. */
#pragma once

#include "runner/explain/log_entries.h"
#include "runner/receipts/redact.h"

#include <time.h>

struct receipt_builder {
    const struct report *report;
    const struct policy *policy;
    const struct redactor *redactor;
    const struct buffer *log;
    time_t started;
    struct guest_facts guest;

    struct json_object *body; /* from build_body_ahead */
    const struct run_end *end;
    time_t ended;
};

/* The part that is known before the program starts. */
void build_body_ahead(struct receipt_builder *run);
/* After a change of the policy or of the report's spec. */
void build_body_again(const struct receipt_builder *run);
/* The sealed receipt, which holds the digest of the event log. */
struct json_object *build_receipt(const struct receipt_builder *run);
/* Of a line for each rule and setting, with no variable's value. */
const char *policy_digest(const struct document *effective);
const char *working_dir_digest(const char *path);
