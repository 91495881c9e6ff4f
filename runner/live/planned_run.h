/* A run's policy, spec and plan, for a wider network than it was launched with. */
#pragma once

#include "backends/select.h"
#include "policy/compose/compose.h"

struct planned_run {
    struct policy policy;
    struct spec spec;
    struct candidate candidate;
};

/* Whether its leases, if it has any, cover its network at this moment. */
MUST_USE bool planned_run_is_leased(const struct planned_run *run, struct error *err);
/* Takes `effective` through the stages that a launch with those flags would pass. `out` points into `launch`,
 * and must not be moved. */
MUST_USE bool planned_run_widen(const struct planned_run *launch, const struct host_env *host_env,
                                struct document *effective, struct planned_run *out, struct error *err);
