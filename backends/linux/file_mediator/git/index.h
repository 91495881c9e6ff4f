/* Git trusts the paths in an index. With one such as .git/hooks/pre-commit or ../../.bashrc, the host's next
 * `git restore .` writes the job's blob there. */
#pragma once

#include "base/format/git_index.h"

/* NULL, or why git must not read it. */
const char *git_index_problem(struct bytes index, size_t hash_bytes);
