/* What a run prints and writes for its caller. */
#pragma once

#include "runner/run/state.h"

void run_log_reasons(const struct report *report, const char *label, size_t from, size_t limit);
/* Before the program starts. A further attempt repeats only what has changed. */
void run_announce(struct run *run);
/* Prints or saves the report, as the options ask. */
bool run_publish(struct run *run);

/* Whether the program and the boundary give the status 0. The report has to have its evidence. */
bool run_succeeded(const struct run *run, const struct run_end *end);

/* These return the exit status. `reasons_logged` is how many of the report's reasons run_announce had. */
int run_finish(struct run *run, const struct run_end *end, const log_entries *all, size_t reasons_logged,
               bool attested);
int run_finish_refused(struct run *run);
