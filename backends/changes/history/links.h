/* Which paths of a change set are names of one file. */
#pragma once

#include "backends/changes/change_set.h"

/* Sets `linked_to` on each side of the changes. The dropped ones stand for paths that did not change. */
void links_find(change_set *set);

static inline bool state_is_linked(const struct file_state *state) {
    return state->linked_to && *state->linked_to;
}
