/* The directory STATE/execution-receipts. Each run has a receipt and an event log there, and may have an
 * attestation. Their names share the stem RECORDED_AT-RUN_ID. */
#pragma once

#include "base/error.h"
#include "policy/host/host_env.h"

#include <time.h>

#define STORE_NAME "execution-receipts"
#define RECEIPT_SUFFIX ".execution-receipt.json"
#define EVENT_LOG_SUFFIX ".events.jsonl"
#define ATTESTATION_SUFFIX ".intoto.jsonl"
#define DRAFT_SUFFIX ".draft"

enum { MAX_RECEIPT_BYTES = 16 << 20, MAX_EVENT_LOG_BYTES = 64 << 20, RUN_ID_SIZE = 80 };

struct stored {
    time_t recorded;
    struct timespec written; /* tells apart the runs of one second; zero until that is needed */
    char run_id[RUN_ID_SIZE];
};
typedef VEC(struct stored) stored_runs;

/* NULL if there is no state directory. */
const char *store_directory(const struct host_env *host_env);
const char *store_name(const struct stored *run, const char *suffix);
MUST_USE bool store_parse_name(const char *name, const char *suffix, struct stored *out);
const char *store_path(const struct host_env *host_env, const struct stored *run, const char *suffix);

/* The newest `limit` whose ids start with `prefix`, newest first. It opens no receipt, and its memory grows
 * only with `limit`. */
MUST_USE bool store_list(const struct host_env *host_env, const char *prefix, size_t limit, stored_runs *out,
                         struct error *err);
/* The one run whose id starts with `prefix`, or if that is NULL the latest of all. */
MUST_USE bool store_find(const struct host_env *host_env, const char *prefix, struct stored *out,
                         struct error *err);
/* Whether a run still has this event log open. It holds a lock on it, which the kernel drops when it dies. */
bool store_is_running(const char *log_path);
MUST_USE bool store_remove(const struct host_env *host_env, const struct stored *run, struct error *err);
/* Removes what has no receipt, as a supervisor that was killed between two files leaves. */
void store_sweep(const struct host_env *host_env);
