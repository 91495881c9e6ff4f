/* What to tell the user after a run that did not go well. */
#pragma once

#include "runner/explain/log_entries.h"

/* Says why the program could not be executed, and the flag that would help. */
void hint_not_executed(const struct spec *spec, const struct start *start);
/* Says which flags would let a refused plan run, if any would. */
void hint_waivers(const struct plan *plan);
/* Names the variables that the program does not get. */
void hint_dropped_variables(const struct spec *spec);
/* Says what the boundary is known to have refused, with the flag that would allow it. */
void hint_events(const log_entries *all, const char *run_id, bool failed);
/* Says where the network fell short of what the policy seems to grant. */
void hint_network(const struct spec *spec, const struct capabilities *capabilities);
/* Says which ceilings were reached. Even a quiet run is told of the one that ended it. */
void hint_ceilings(const struct resource_evidence *resources, bool failed, bool quiet);
/* One line on what is held, and on what the run has left differing from a protected file. */
void hint_held(const struct held_summary *held, const char *workdir);
