/* A transaction, as the supervisor sees it. The supervisor joins the namespaces of the stage, and cannot
 * leave them. So it first forks aasm-commit, which stays in the host's, where every user and group has its
 * own id. That applies the changes and removes the stage. If the supervisor is killed, it discards them, or
 * keeps those that were to be reviewed. */
#pragma once

#include "backends/changes/history/recorder.h"
#include "backends/changes/stage/outcome.h"

struct transaction;

/* Stages the project, and fits the spec to that. NULL on failure, which leaves nothing behind. */
struct transaction *transaction_begin(struct spec *spec, struct change_recorder *recorder, struct error *err);
/* A program that is told to stop may exit 0 with its work half done. */
enum job_result { JOB_FAILED, JOB_SUCCEEDED, JOB_STOPPED };
/* Once nothing of the sandbox runs. It closes the recorder, and the project itself shows again. */
struct transaction_outcome transaction_end(struct transaction *transaction, enum job_result result);
