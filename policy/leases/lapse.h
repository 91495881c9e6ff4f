/* What is left to a run as its leases lapse. Times are on clock_boot_milliseconds. */
#pragma once

#include "policy/leases/lease.h"
#include "policy/net/network_spec.h"

/* When the supervisor has to act on a domain that is leased. */
int64_t lapse_due(const struct leased_domain *leased);
/* Of those whose lapse ends the run, the first to lapse; or NULL. */
const struct leased_domain *lapse_ending_run(const struct leases *leases);
/* Takes from `network` what is due by `now`, and brings its `valid_until` forward to the next lapse that
 * concerns it. `leases` may be NULL. */
void lapse_narrow_network(const struct leases *leases, int64_t now, struct network_spec *network);
