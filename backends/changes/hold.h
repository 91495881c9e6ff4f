/* Turns what views have changed into held versions. */
#pragma once

#include "backends/changes/held_store.h"

/* Holds what the view has changed, and removes it. A view that cannot be held is moved to unheld/, and the
 * error says where it is. */
MUST_USE bool hold_view(struct held_store *store, const struct view *view, struct error *err);
/* The same for every view of the run in `directory`, which is then removed. */
MUST_USE bool hold_run(struct held_store *store, const char *directory, struct error *err);
/* Marks as dropped the held versions with which the view started. */
void hold_drop_seen(struct held_store *store, const struct view *view);
/* Brings the store up to date: ends the runs that were killed, drops the versions that equal the host's, and
 * tidies. */
MUST_USE bool hold_catch_up(struct held_store *store, struct error *err);
