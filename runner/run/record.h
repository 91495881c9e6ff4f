/* A run's receipt and event log, from before the program starts until they are finished and signed. */
#pragma once

#include "runner/run/state.h"

/* First of all: notes the launch as its project's latest. False, with a refusal, if a record that is due
 * cannot be written. */
MUST_USE bool record_note_launch(struct run *run);
/* For a launch that starts no confined program. `what` is as in "was refused". */
void record_note_no_run(const struct run *run, const char *what);

/* While the program is held: stores a receipt whose end is unobserved, and follows the supervisor's events
 * from then on. If it fails, the program must not start. */
MUST_USE bool record_begin(struct run *run, struct supervisor *supervisor, struct error *err);
/* Once the program has started. */
void record_stream(struct run *run);
/* While it runs: logs something that the user has changed. Past a limit, these are only counted. */
void record_change(struct run *run, struct log_entry entry);
/* For a change of the report's spec and plan: logs `entry`, unless it is NULL, and stores a receipt of those.
 * If that fails, the change must not be made. */
MUST_USE bool record_widening(struct run *run, const struct policy *policy, const struct log_entry *entry,
                              struct error *err);
/* After supervisor_stop, one of these two. The first is for a sandbox that could not be set up, and leaves
 * the receipt unfinished if the program `may_have_started`. */
void record_withdraw(struct run *run, bool may_have_started);
void record_finish(struct run *run, const struct run_end *end, const log_entries *all);
/* After record_finish, while the kernel takes the sandbox down: signs and syncs, and warns of what failed.
 * Sets the report's receipt. False if an attestation was asked for and there is none. */
MUST_USE bool record_close(struct run *run);
