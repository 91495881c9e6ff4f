/* aasm-ns: namespaces, Landlock and seccomp. */
#pragma once

#include "backends/backend.h"

extern const struct backend ns_backend;
