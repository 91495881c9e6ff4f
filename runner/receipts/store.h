/* The directory STATE/execution-receipts. Each run has a receipt and an event log there, whose names share
 * the stem RECORDED_AT-RUN_ID. */
#pragma once

#include "base/error.h"
#include "policy/host/host_env.h"

#include <time.h>

#define RECEIPT_SUFFIX ".execution-receipt.json"
#define EVENT_LOG_SUFFIX ".events.jsonl"

enum { MAX_RECEIPT_BYTES = 16 << 20, MAX_EVENT_LOG_BYTES = 64 << 20 };

struct stored {
    const char *stem, *run_id;
    time_t recorded;
    struct timespec written; /* tells apart the runs of one second */
};
typedef VEC(struct stored) stored_runs;

const char *store_path(const struct host_env *host_env, const struct stored *run, const char *suffix);

/* Files with no name yet, of which nothing is left if we are killed. Either may be -1. */
struct unnamed_files {
    int log, receipt;
};

struct unnamed_files store_begin(const struct host_env *host_env);
/* Leaves both files, or neither. Closes `unnamed_files`. */
MUST_USE bool store_write(const struct host_env *host_env, const struct stored *run,
                          struct unnamed_files unnamed_files, const char *log, const char *receipt,
                          struct error *err);
/* The newest `limit` whose ids start with `prefix`, newest first. It opens no receipt. */
MUST_USE bool store_list(const struct host_env *host_env, const char *prefix, size_t limit, stored_runs *out,
                         struct error *err);
/* The one run whose id starts with `prefix`, or if that is NULL the latest. */
MUST_USE bool store_find(const struct host_env *host_env, const char *prefix, struct stored *out,
                         struct error *err);
MUST_USE bool store_remove(const struct host_env *host_env, const struct stored *run, struct error *err);
/* Removes the temporary files and orphaned event logs of supervisors that were killed while writing. */
void store_sweep(const struct host_env *host_env);
