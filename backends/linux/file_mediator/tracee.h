/* The ptrace(2) that set_ids.c needs. A `status` is the wait status of the thread's latest stop. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Its new children and threads are traced too. */
MUST_USE bool tracee_attach(pid_t thread);
/* It will stop before it next runs code of its own. */
MUST_USE bool tracee_interrupt(pid_t thread);
/* False if it has died, or if the sandbox is to end. */
MUST_USE bool tracee_await_stop(pid_t thread, int *status);
/* Has a stopped thread call prctl, by the system call instruction that ends at `address`, and leaves it
 * stopped as it was. On failure the thread is dead, or killed. */
MUST_USE bool tracee_make_dumpable(pid_t thread, uint64_t address, int *status);

/* Whether we trace it, and it is in a stop. */
bool tracee_is_stopped(pid_t thread);
bool tracee_is_group_stop(int status);
/* Both deliver the signal that it stopped for, and leave a group stop in force. */
void tracee_resume(pid_t thread, int status);
void tracee_detach(pid_t thread, int status);
