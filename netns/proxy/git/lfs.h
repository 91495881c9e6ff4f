#pragma once

#include "base/format/codec.h"

enum { MAX_LFS_BATCH_BYTES = 1 << 20 };

/* The `operation` of a request to Git LFS's batch API, from the current arena. NULL if a server could find
 * another. */
const char *lfs_operation(struct bytes body);
