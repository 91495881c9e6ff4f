/* aasm-ns: namespaces, Landlock and seccomp. */
#pragma once

#include "backends/linux/sandbox.h"

extern const struct backend ns_backend;
