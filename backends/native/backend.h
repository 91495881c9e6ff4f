/* aasm-native: Landlock, seccomp and rlimits, with no namespaces. */
#pragma once

#include "backends/backend.h"

extern const struct backend native_backend;
