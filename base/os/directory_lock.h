/* The ranges of one lock file stand for directories. */
#pragma once

#include <fcntl.h>

/* In the state directory. */
#define DIRECTORY_LOCK_FILE "guard.lock"

/* A directory's range lies within its parent's. Unrelated ones that share a range only wait for each other.
 */
struct flock directory_lock_range(const char *directory);
