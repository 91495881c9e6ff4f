/* sandlock: the external program of that name confines aasm-launch, which is the sandbox's init inside it. */
#pragma once

#include "backends/backend.h"

extern const struct backend sandlock_backend;
