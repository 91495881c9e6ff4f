/* Turns the log of a run into its changes. */
#pragma once

#include "backends/changes/history/history.h"

struct replay_request {
    const char *project;
    const char *stage;     /* where the program saw the project, if its changes were staged; or NULL */
    struct timespec start; /* when the stage was made */
};

/* Compares each path that the entry's log names with what is there now, and sets the entry's changes. Of a
 * stage it keeps every new content. Otherwise it keeps small ones, for aasm diff to show after they have
 * changed again. */
MUST_USE bool replay_log(struct history_entry *entry, const struct replay_request *request,
                         struct error *err);
