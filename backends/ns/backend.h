/* aasm-ns: namespaces, Landlock and seccomp. */
#pragma once

#include "backends/execution.h"

extern const struct backend ns_backend;
