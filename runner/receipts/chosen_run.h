/* Opens the run that a command is about. */
#pragma once

#include "policy/host/host_env.h"
#include "runner/receipts/verify.h"

/* `run_id` is the start of an id, or NULL for this project's latest. If the project has had no run and
 * `may_fall_back`, it is the latest of all, and the user is told whose that is. */
MUST_USE bool chosen_run_open(const struct host_env *host_env, const char *run_id, bool may_fall_back,
                              struct verification *out, struct error *err);
/* The project that its event log names, or NULL. */
const char *chosen_run_project(const struct verification *verification);
