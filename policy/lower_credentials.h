#pragma once

#include "policy/compose.h"
#include "policy/lowering.h"

/* Binds each secret to its hosts. After the network and the environment. */
void lower_credentials(const struct lowering *lowering, const struct secrets *secrets,
                       struct diagnostics *found);
