/* From the options to the spec. Each is false if it has added a refusal to the report. */
#pragma once

#include "runner/run/state.h"

MUST_USE bool run_check_request(struct run *run);
/* Removes what an earlier run left that could be taken for this one's, and notes this launch. */
MUST_USE bool run_supersede_earlier(struct run *run);
MUST_USE bool run_build_spec(struct run *run);
MUST_USE bool run_open_events(struct run *run);
MUST_USE bool run_open_outputs(struct run *run);
