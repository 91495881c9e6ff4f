/* Finds the protected paths that no rule names: those that a repository's config names, and those that a
 * protected symlink leads to. A directory is looked at only when something beneath it is about to change, so
 * a launch does not take longer in a larger project. */
#pragma once

#include "backends/linux/file_mediator/protocol.h"

/* Looks at `directory`, and at those above it in the grant. Returns NULL, or why nothing beneath may change.
 */
const char *discovery_visit(const char *directory);
/* The same for a symlink on the way to a change. The host may have made it since its directory was searched.
 */
const char *discovery_visit_link(const char *link);
/* For a directory that has just been made, and so holds nothing. */
void discovery_note_empty(const char *directory);
/* After a change that can make a repository appear, or read differently. */
void discovery_invalidate(void);
/* Returns NULL, or why not all could be added. */
const char *discovery_add_rules(const struct repository_rules *found);
