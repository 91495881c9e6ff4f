/* The digests of a committed transaction, as docs/internals/changes.md defines them. */
#pragma once

#include "backends/changes/history/history.h"
#include "backends/changes/stage/outcome.h"

/* Sets the counts and the digests, from the entry of what has just been applied. */
void digests_of_commit(const char *project, const struct history_entry *applied,
                       struct transaction_outcome *out);
