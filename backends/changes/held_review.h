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

strings held_run_ids(const struct held_store *store);
/* What that run, or with NULL any, holds; `paths` and `matched` are as for paths_select. */
MUST_USE bool held_select(const struct held_store *store, const char *run_id, const strings *paths,
                          bool *matched, struct held_selection *out, struct error *err);
/* Writes the changes that have no conflict to the host. `applied` gets them. */
MUST_USE bool held_apply(struct held_store *store, const struct held_selection *selection,
                         change_set *applied, struct error *err);
/* Drops the selection, but for a new directory that another held version needs. `discarded` gets the changes.
 */
MUST_USE bool held_discard(struct held_store *store, const struct held_selection *selection,
                           change_set *discarded, struct error *err);
