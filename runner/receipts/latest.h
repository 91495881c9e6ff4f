/* Each project's latest launch, in STATE/latest. It is noted before anything else is done, so that a launch
 * which leaves no receipt is not taken for the run before it. */
#pragma once

#include "runner/receipts/store.h"

/* These take the project from the working directory, which has to be settled. `run_id` is NULL if there is
 * none yet. */
const char *latest_path(const struct host_env *host_env);
MUST_USE bool latest_note_launch(const struct host_env *host_env, const char *run_id, struct error *err);
/* `instead` says why there is no receipt, as in "was refused"; or it is NULL. A later launch that has not
 * ended stays the latest. */
void latest_note_end(const struct host_env *host_env, const char *run_id, const char *instead);

/* If the project's history shows that it was moved, takes that over, and the note too unless either place is
 * in use. */
void latest_follow_move(const struct host_env *host_env);

/* The ids in the project's history, and that of its latest launch. These follow it when it is moved. */
strings latest_known_runs(const struct host_env *host_env);
/* The id of the latest launch, or "". */
const char *latest_run_id(const struct host_env *host_env);
/* When that was last noted, in microseconds; or 0. */
uint64_t latest_time(const struct host_env *host_env);

/* Removes the notes that are older than every receipt, which `oldest` is the time of. */
void latest_sweep(const struct host_env *host_env, time_t oldest);

/* If it fails, `*never_ran` says whether that is because nothing was ever launched in this project. */
MUST_USE bool latest_find(const struct host_env *host_env, struct stored *out, bool *never_ran,
                          struct error *err);
