/* aasm policy learn */
#pragma once

#include "runner/cli/options.h"

/* Returns an exit status. */
int policy_learn(const struct options *options, const strings *run_ids);
