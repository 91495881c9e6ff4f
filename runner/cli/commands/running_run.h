/* For the commands that are about a run that is going on. */
#pragma once

#include "runner/cli/options.h"
#include "runner/control/client.h"

/* Settles the working directory, and then is as running_choose. */
MUST_USE bool running_run_find(struct host_env *host_env, const char *run_id, struct running *out,
                               struct error *err);
/* Prints it, and returns the exit status. */
int running_run_fail(const struct error *err);
