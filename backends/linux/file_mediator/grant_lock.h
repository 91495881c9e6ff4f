/* Runs whose guarded grants overlap take turns, so that one cannot change a name between the other's check
 * and its use. They lock ranges of one file in the state directory, which no program can reach. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* Until a change has been aimed at a guarded grant, which many programs never do, nothing is locked. This
 * returns true for the first such call, whose paths then have to be resolved again. */
bool grant_lock_begins_with(const struct call *call);
/* Returns 0, or the errno that the call gets. It does nothing if the lock is held. */
int grant_lock_take(const struct call *call);
void grant_lock_release(void);
