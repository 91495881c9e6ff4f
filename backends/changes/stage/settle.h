/* From a stage to an entry of the history, and from there to the project. */
#pragma once

#include "backends/changes/history/recorder.h"
#include "backends/changes/stage/outcome.h"
#include "backends/changes/stage/own_store.h"

/* While the stage shows, once nothing of the sandbox runs: sets the recorder's changes, less the excluded
 * ones, and which of them need approval. `on_host` are the excluded paths that the project has. */
MUST_USE bool settle_collect(struct change_recorder *recorder, const strings *on_host, struct error *err);
/* After the recorder is closed, in the host's own namespaces. Applies the entry if `commits` and nothing
 * stands in the way, and otherwise keeps it. `out->staged` is given. */
void settle(const struct spec *spec, const struct own_store *store, bool commits,
            struct transaction_outcome *out);
