/* The rundir of a run whose supervisor has been killed. */
#pragma once

#include "backends/linux/launch/launch.h"

/* In init, once the other processes are dead. What it cannot remove is left to the next run. */
void remove_abandoned_rundir(const struct launch *launch);
