/* The paths that jobs have named in git's pointer files and remotes. No symlink may take the place of one,
 * and a later run could not find them by itself, so they are listed in the state directory. */
#pragma once

#include "base/text.h"

const char *targets_file(const char *state);
/* `source` is the file that names it. Entries whose source is gone are dropped. Leaves the cause in errno. */
MUST_USE bool targets_remember(const char *state, const char *source, const char *target);
/* Those whose source exists. Leaves the cause in errno. */
MUST_USE bool targets_list(const char *state, strings *out);
