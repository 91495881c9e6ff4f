/* The state that a tool form keeps between runs. */
#pragma once

#include "runner/run/state.h"

void tool_state_prepare(struct run *run);
