#pragma once

#include "policy/lower/lower.h"
#include "policy/lower/lowering.h"

/* Whether the run's changes are kept for aasm undo. After the files have been lowered. */
void lower_recording(const struct lowering *lowering, struct state_dirs state_dirs);
