/* The guard checks a directory's config and hooks once it has a HEAD, and judges by what the stage shows. So
 * a transaction could make one of the two while the host, or another transaction, makes the other. */
#pragma once

#include "backends/changes/change_set.h"

/* The first change that would complete such a pair with what the project has gained since `start`; or NULL.
 */
const struct change *git_directories_first_unchecked(const char *project, const change_set *set,
                                                     struct timespec start);
