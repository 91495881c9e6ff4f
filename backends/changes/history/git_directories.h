/* The guard checks a directory's config and hooks once it has a HEAD, and judges by what the stage shows. So
 * a transaction could make one of the two while the host, or another transaction, makes the other. */
#pragma once

#include "backends/changes/change_set.h"

/* Whether it would complete such a pair with what the project has gained since `start`. */
bool change_completes_git_directory(const char *project, const struct change *change, struct timespec start);
