/* The supervisor's side of one more program in a sandbox that aasm-launch serves. Each has a channel of its
 * own, on which it is launched as the run's program was. No step waits. */
#pragma once

#include "backends/linux/sandbox.h"

/* The slot of struct backend. */
struct exec *linux_sandbox_exec(struct sandbox *base, const struct exec_request *request, struct error *err);
/* Once the sandbox has been killed: reports the end of each, and leaves the loop. */
void linux_execs_end(struct linux_sandbox *sandbox);
