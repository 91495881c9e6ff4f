/* The command's side of aasm exec. It stands in for the program as a supervisor does for a run's. */
#pragma once

#include "runner/control/running.h"

/* Returns our exit status. `term` may be NULL. */
int exec_in_run(const char *state, const struct running *run, const strings *argv, const char *term);
