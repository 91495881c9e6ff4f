#pragma once

#include "runner/cli/options.h"

/* One run, from its options to its exit status. */
int run(struct options *options);
