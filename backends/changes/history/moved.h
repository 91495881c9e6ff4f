/* Entries are filed under their project's path. This finds them again after the project has been renamed. */
#pragma once

#include "backends/changes/history/history.h"

/* Files under the project's present path each complete entry that its directory got under another. Returns
 * that other path, or NULL if there is no such entry. */
const char *history_follow_move(const struct history *history);
