#pragma once

#include "policy/compose/compose.h"
#include "policy/lower/lowering.h"

/* Settles the network's mode and rules, and adds their requirements. */
void lower_network(const struct lowering *lowering, const struct policy *policy,
                   const struct host_env *host_env, struct diagnostics *found);
