/* Git trusts the paths in an index. With one such as .git/hooks/pre-commit or ../../.bashrc, the host's next
 * `git restore .` writes the job's blob there. The format is in gitformat-index(5). */
#pragma once

#include "base/format/codec.h"

enum { SHA1_BYTES = 20, SHA256_BYTES = 32 };

/* NULL, or why git must not read it. */
const char *git_index_problem(struct bytes index, size_t hash_bytes);
