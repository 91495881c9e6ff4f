/* fsync, by path. A path that cannot be opened is passed over. */
#pragma once

#include "base/os/process.h"
#include "base/text.h"

void sync_paths(const strings *paths);
/* The same in a child, aasm-sync, which may outlive us. It shares our memory, since a fork would cost more
 * than the rest of a short run's end. So the current arena must last until it has exited. */
MUST_USE bool sync_paths_in_child(const strings *paths, struct process *out);
