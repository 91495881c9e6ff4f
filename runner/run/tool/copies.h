/* Puts the user's files and the policy's permissions in a project's state. */
#pragma once

#include "runner/run/tool/places.h"

/* `is_alone` is false while another run uses the same state, whose files then stay. `copies` gains their
 * names. */
MUST_USE bool copies_update(const struct tool_places *places, struct tool_copies *copies, bool is_alone,
                            struct error *err);
