/* setuid and its kin. The kernel makes a process that changes its ids non-dumpable, and the mediators could
 * then not read the arguments of its calls. Only the process itself can undo that, so init traces it across
 * the change and has it call prctl(PR_SET_DUMPABLE, 1).
 *
 * No control depends on this: a call whose arguments cannot be read fails, or is left to Landlock. */
#pragma once

#include "backends/linux/file_mediator/call.h"

int set_ids_call(struct call *call);
/* For each result of waitpid. True if it was only a stop of a traced thread, which now runs again. */
bool set_ids_note_wait(pid_t thread, int status);
/* The memory of a thread whose ids are mixed, opened before they were; or -1. */
int set_ids_memory(pid_t thread);
