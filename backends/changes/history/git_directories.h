/* The guard checks a directory's config and hooks once it has a HEAD, and judges by what the program sees. So
 * one of the two halves could be written to a project that has the other: because the host or another run has
 * made that, or because the change which removes it is left out. */
#pragma once

#include "backends/changes/conflicts.h"
#include "backends/changes/history/history.h"

/* Adds to `conflicts` those changes of `set`, which is chosen from the entry's, that would complete a pair.
 * Returns whether there are any. */
bool git_directories_check(const char *project, const struct history_entry *entry, const change_set *set,
                           enum conflict *conflicts);
/* Of a staged entry whose dropped changes are being discarded: those that would now complete a pair come to
 * need approval. */
void git_directories_protect(const char *project, struct history_entry *entry);
