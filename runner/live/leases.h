/* A run's leases, from the gate to their lapse. Each function does nothing for a run that has none. */
#pragma once

#include "runner/run/state.h"

/* Issues them, and puts the spec through the gate. False, with a refusal, if it does not pass. */
MUST_USE bool run_leases_admit(struct run *run);
/* After services_plan: settles what each lapse will do, and gives the proxy and the watchdog their times. */
void run_leases_plan(struct run *run);
/* For the start of the event log. */
log_entries run_leases_entries(const struct run *run);

/* After run_control_start. */
MUST_USE bool run_leases_watch(struct run *run, struct supervisor *supervisor, struct error *err);
/* Before a change takes effect that leaves the network as the report describes it. */
void run_leases_follow_network(struct run *run);
/* After supervisor_stop: logs the lapses that the loop has not seen. */
void run_leases_stop(struct run *run, const struct run_end *end);
/* Says which lapses have not been mentioned yet. */
void run_leases_tell(const struct run *run);
