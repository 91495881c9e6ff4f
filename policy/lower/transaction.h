#pragma once

#include "policy/lower/lower.h"
#include "policy/lower/lowering.h"

/* Whether the run's changes are staged. After lower_recording. */
void lower_transaction(const struct lowering *lowering, struct state_dirs state_dirs,
                       struct diagnostics *found);
