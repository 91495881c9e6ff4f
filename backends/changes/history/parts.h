/* A run's changes may reach the project in parts. They are kept in one entry, so that one undo takes all
 * back. */
#pragma once

#include "backends/changes/history/history.h"

/* Adds the changes of `earlier` to `entry`, whose directory gets their contents. */
MUST_USE bool parts_add_earlier(struct history_entry *entry, const struct history_entry *earlier,
                                struct error *err);
/* Adds a held version that is about to be written to the project. Its content is in the directory `objects`.
 */
MUST_USE bool parts_add_held(struct history_entry *entry, const struct change *held, const char *objects,
                             struct error *err);
