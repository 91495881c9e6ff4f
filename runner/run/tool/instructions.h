/* Adds a few lines about the sandbox to the files from which a tool takes its user's instructions. Only the
 * sandbox's copies change. The lines are the same in each run, so runs can overlap, and sessions be resumed.
 */
#pragma once

#include "runner/run/tool/places.h"

/* Before copies_update: for the files that are among the copies. */
void instructions_add_to_copies(const struct tool *tool, struct tool_copies *copies);
/* After it: for the others, which are in the project's state. */
MUST_USE bool instructions_add_to_state(const struct tool_places *places, const struct tool_copies *copies,
                                        struct error *err);
/* For a tool that has no state. */
void instructions_add_to_home(struct file_spec *files);
/* Removes each file at or beneath `name` that holds nothing else. */
void instructions_remove(const struct tool_places *places, const char *name);
