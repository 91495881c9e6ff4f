/* A run's event log: a header, and then one JSON object on each line. It only grows, and its size is bounded.
 */
#pragma once

#include "runner/explain/log_entry.h"
#include "runner/receipts/redact.h"

/* Each has room of its own, so that a flood of one displaces no other. */
enum log_section {
    LOG_PROXY_DECISIONS,
    LOG_GUARD_DECISIONS,
    LOG_OTHER_DECISIONS,
    LOG_SHIM_DENIALS,
    LOG_OBSERVATIONS,
    LOG_REPEATS,
    LOG_CHANGES,
    LOG_SECTION_COUNT,
    LOG_UNLIMITED = LOG_SECTION_COUNT,
};

struct event_log {
    const char *run_id;
    const struct redactor *redactor;
    struct buffer text;
    uint64_t events;
    struct json_object *indices; /* into `known`, by what tells one entry from another */
    VEC(struct known_entry {
        uint64_t seq; /* 0 if there was no room for it */
        uint64_t count;
    }) known;
    size_t used[LOG_SECTION_COUNT];
    uint64_t lost[LOG_SECTION_COUNT];
};

void event_log_init(struct event_log *log, const char *run_id, const struct redactor *redactor);
/* For entries that cannot come again. */
void event_log_add(struct event_log *log, const log_entries *entries);
/* For one of a kind that can come any number of times, each of which has its place in the order. */
void event_log_add_bounded(struct event_log *log, const struct log_entry *entry);
/* Adds those that are new, and a repeat for each whose count has doubled. If these are the `last`, any growth
 * does. */
void event_log_update(struct event_log *log, const log_entries *entries, bool last);
