/* The state that a tool form keeps between runs: one for each project, and a login that they share. */
#pragma once

#include "runner/run/state.h"

/* False if the run is refused. */
MUST_USE bool tool_state_prepare(struct run *run);
/* Once a backend is chosen, and before the services are planned. False if the run is refused. */
MUST_USE bool tool_state_follow_plan(struct run *run, const struct plan *plan);
/* Around each attempt to run the program. */
void tool_state_attach(struct run *run, struct loop *loop);
void tool_state_detach(struct run *run, const struct run_end *end, const struct event_sink *sink);
