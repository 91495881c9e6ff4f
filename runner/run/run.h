#pragma once

#include "runner/cli/options.h"

/* One run, from its options to its exit status. */
int run(struct options *options);
/* For a command line that cannot be run, so that the run before is not taken for this one. Returns `status`.
 */
int run_reject(struct options *options, int status);
