/* --ask: puts the connections that the proxy holds to the user, one destination at a time. */
#pragma once

#include "runner/run/state.h"

/* While the program is held. NULL unless the run asks. */
struct ask *ask_start(struct run *run, struct supervisor *supervisor);
/* For an EVENT_QUESTION. */
void ask_add(struct ask *ask, uint32_t id, const struct endpoint *to);
/* Once the loop has ended. `ask` may be NULL. */
void ask_stop(struct ask *ask);
