/* gvisor: the program's system calls are served by gVisor's user-space kernel. */
#pragma once

#include "backends/backend.h"

extern const struct backend gvisor_backend;
