/* What the kernel says of a container. */
#pragma once

#include "cgroup/files.h"

#include <sys/types.h>

/* Whether a process has a network interface other than loopback. True if that cannot be read. */
bool container_state_has_interfaces(pid_t process);
/* False if that cannot be read. */
bool container_state_shares_our_network(pid_t process);
/* The limits of its cgroup, in a policy's units. 0 is none, or none that can be read. */
void container_state_limits(pid_t process, uint64_t out[CONTROLLER_COUNT]);
