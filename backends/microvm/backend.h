/* microvm: the program runs on a distribution's kernel, in a virtual machine. */
#pragma once

#include "backends/backend.h"

extern const struct backend microvm_backend;
