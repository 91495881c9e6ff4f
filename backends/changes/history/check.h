/* Chooses changes of an entry, and compares them with the project. */
#pragma once

#include "backends/changes/conflicts.h"
#include "backends/changes/history/journal.h"

/* The changes that take back those of the entry. Git's objects stay, unless their repository goes. */
change_set changes_reversed(const struct history_entry *entry);

/* For each change, what keeps it from being made. One that the project already has is marked as dropped.
 *
 * With a journal, directories of ours get the modes that the changes need, as steps of it. Returns NULL if
 * that fails. */
enum conflict *changes_check(const struct history *history, const struct history_entry *entry,
                             change_set *set, struct journal *journal, struct error *err);
