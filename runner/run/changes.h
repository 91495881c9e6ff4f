/* The run's part in undo: it records what the program changes in the project, and says how much that was. */
#pragma once

#include "runner/run/state.h"

/* Finishes an apply or an undo that was killed, which the program must not see half done. False, with a
 * refusal, if it cannot. */
MUST_USE bool run_changes_recover(struct run *run);
/* Once a backend is chosen, and its services are planned. False with a refusal. */
MUST_USE bool run_changes_begin(struct run *run);
/* Once nothing of the sandbox runs. */
void run_changes_collect(struct run *run);
/* As in ", which leaves out /a", for the writable grants outside the project; or "". */
const char *run_changes_left_out(const struct spec *spec);
void run_changes_tell(const struct run *run);
/* After the last line that the run prints, which may go to a file of the project. */
void run_changes_close(struct run *run);
