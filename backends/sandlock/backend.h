/* sandlock: the outside program of that name confines aasm-launch, which is the tree's init inside it. */
#pragma once

#include "backends/backend.h"

extern const struct backend sandlock_backend;
