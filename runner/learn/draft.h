/* The record of a run that has ended, while files.c, network.c and kept_rules.c fill it in. */
#pragma once

#include "base/format/json.h"
#include "runner/receipts/redact.h"
#include "runner/run/state.h"

struct draft {
    const struct run *run;
    const struct spec *spec; /* at its widest */
    struct collector *collector;
    struct redactor redactor;
    const char *project; /* NULL if it holds a home */
    bool has_workspace;
    struct policy given;     /* what the profiles of files, and the tool's, would grant now */
    strings copied_settings; /* real paths */
    struct json_object *root;
    uint64_t withheld; /* texts of the job's that look like secrets */
};

/* Appends an entry of the policy's `key`, and returns it. `note` may be NULL. */
struct json_object *draft_add(struct draft *draft, const char *key, struct json_object *value,
                              const char *note);
/* Appends a line to the record's "left_out", "refused" or "lost". */
struct json_object *draft_remark(struct draft *draft, const char *list, const char *format, ...) PRINTF(3);
/* Whether a text that the job chose may be stored. */
bool draft_may_keep(struct draft *draft, const char *text);
const char *draft_path(const struct draft *draft, const char *path);
bool draft_had_profile(const struct draft *draft, const char *name);
/* Whether the learned policy has the rule without stating it. */
bool draft_is_given(const struct draft *draft, enum list_id id, const struct rule *rule);

/* In this order. The first sets `given`. */
void draft_files(struct draft *draft);
void draft_network(struct draft *draft);
void draft_kept_rules(struct draft *draft);
