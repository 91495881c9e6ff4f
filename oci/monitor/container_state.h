/* What the kernel says of a container. */
#pragma once

#include "cgroup/files.h"

#include <sys/types.h>

/* The network interfaces of a process other than loopback; SIZE_MAX if they cannot be read. */
size_t survey_interfaces(pid_t process);
/* The limits of its cgroup, in a policy's units. 0 is none, or none that can be read. */
void survey_limits(pid_t process, uint64_t out[CONTROLLER_COUNT]);
