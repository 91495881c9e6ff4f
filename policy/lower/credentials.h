#pragma once

#include "policy/compose/compose.h"
#include "policy/lower/lowering.h"

/* Binds each secret to its hosts. Call it after the network and the environment are lowered. */
void lower_credentials(const struct lowering *lowering, const struct secrets *secrets,
                       struct diagnostics *found);
