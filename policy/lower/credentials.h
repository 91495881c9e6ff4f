#pragma once

#include "policy/compose/compose.h"
#include "policy/lower/lowering.h"

/* Binds each secret to its hosts. After the network and the environment. */
void lower_credentials(const struct lowering *lowering, const struct secrets *secrets,
                       struct diagnostics *found);
