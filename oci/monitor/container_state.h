/* What the kernel says of a container. */
#pragma once

#include "cgroup/files.h"

#include <sys/types.h>

/* The network interfaces of a process other than loopback; SIZE_MAX if they cannot be read. */
size_t container_state_interfaces(pid_t process);
/* The limits of its cgroup, in a policy's units. 0 is none, or none that can be read. */
void container_state_limits(pid_t process, uint64_t out[CONTROLLER_COUNT]);
