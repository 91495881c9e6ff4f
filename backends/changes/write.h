/* Carries out a change set. Each file appears whole or not at all, and no symlink is followed. */
#pragma once

#include "backends/changes/change_set.h"

struct write_target {
    int root; /* as for open_parent */
    int objects;
    bool durable; /* each file is flushed before it replaces another */
};

/* `set` has one change for each path, and no conflicts. A failure can leave a part of it done. */
MUST_USE bool changes_write(const change_set *set, const struct write_target *target, struct error *err);
