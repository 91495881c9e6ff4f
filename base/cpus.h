/* Gets a new child running beside its parent.
 *
 * In a virtual machine an idle CPU can look busy to the scheduler, which then queues the child behind its
 * parent. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Moves `child`, or with 0 ourselves, off our CPU if it can, and leaves it the CPUs that it had. It must
 * neither fork nor execute a program of the user's meanwhile. False only if it may have been left with
 * others. */
MUST_USE bool cpus_set_apart(pid_t child, struct error *err);
