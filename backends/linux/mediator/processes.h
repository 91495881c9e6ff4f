/* Lets a call that names a process continue only if that process is beneath the sandbox's `init`. The id is
 * in a register, so the kernel acts on the one that was checked. */
#pragma once

#include "backends/linux/seccomp/notif.h"

void processes_check_one(pid_t init, const struct notif *notif, pid_t target);
/* `target` is read as kill(2) reads it, so it may name a process group. */
void processes_check_recipients(pid_t init, const struct notif *notif, pid_t target);
