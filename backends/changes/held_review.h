/* What the user does with held versions. The store has to be open, and caught up. */
#pragma once

#include "backends/changes/conflicts.h"
#include "backends/changes/held_store.h"

/* A view that could not be held. Its `path` is NULL if its record is damaged. */
typedef VEC(struct view) unheld_views;

struct held_selection {
    change_set changes;       /* with the new directories that they need */
    enum conflict *conflicts; /* one for each change */
    unheld_views unheld;
};

/* What the run whose id starts with `run_id` holds at or beneath `paths`. A NULL `run_id` and an empty list
 * select everything. It is an error if `run_id` or a path selects nothing. */
MUST_USE bool held_select(const struct held_store *store, const char *run_id, const strings *paths,
                          struct held_selection *out, struct error *err);
/* Writes the changes that have no conflict to the host. `applied` gets them. */
MUST_USE bool held_apply(struct held_store *store, const struct held_selection *selection,
                         change_set *applied, struct error *err);
/* Drops the selection, but for a new directory that another held version needs. `discarded` gets the changes.
 */
MUST_USE bool held_discard(struct held_store *store, const struct held_selection *selection,
                           change_set *discarded, struct error *err);
