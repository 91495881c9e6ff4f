/* Lists a run for aasm ps, and carries out what its control socket is asked. */
#pragma once

#include "runner/run/state.h"

/* While the program is held. A run with no state directory, and a container's, has no socket. */
void run_control_start(struct run *run, struct supervisor *supervisor);
/* Once the loop has ended. */
void run_control_stop(struct run *run);
