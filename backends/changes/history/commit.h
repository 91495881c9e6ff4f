/* Makes changes of an entry in the project: all of them, or none. What they replace is kept in a new entry,
 * so that they can be undone. */
#pragma once

#include "backends/changes/conflicts.h"
#include "backends/changes/history/history.h"

struct commit {
    const struct history *history;
    const struct history_entry *source; /* has the contents. If it is staged, it loses what is made */
    change_set changes;
    bool skips_conflicts;        /* otherwise one keeps all from being made */
    struct history_entry result; /* given its `id`, `kind`, `undone` and `is_partial`; gets what was made */
    const struct history_entry
        *earlier;             /* what was applied of the source before, to be stored with that; or NULL */
    enum conflict *conflicts; /* gets one for each of `changes` */
    size_t conflict_count;
};

/* Under the history's lock. True also if conflicts kept it from changing anything. */
MUST_USE bool commit_changes(struct commit *commit, struct error *err);
