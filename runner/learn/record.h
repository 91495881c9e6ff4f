/* What a run with --learn leaves beside its receipt. docs/learning.md describes the file. */
#pragma once

#include "runner/run/state.h"

#define LEARNED_SUFFIX ".learned.json"
#define LEARNED_SCHEMA "aasm.learned/1"

enum { MAX_LEARNED_BYTES = 32 << 20 };

/* False, with a refusal, if the run has --learn and would leave no such record. `problem` is why nothing
 * would be observed, or NULL. */
MUST_USE bool learned_check(struct run *run, const char *problem);
/* After record_close. Warns if it fails. */
void learned_save(const struct run *run, struct collector *collector, const struct run_end *end,
                  const log_entries *all);
MUST_USE bool learned_remove(const struct host_env *host_env, const struct stored *run, struct error *err);
