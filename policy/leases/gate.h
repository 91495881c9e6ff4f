/* The authority gate. Each tier that has leases has to cover all that a run needs, with its own. Each
 * function stops at the first failure, and passes if the policy has no lease. */
#pragma once

#include "policy/leases/lease.h"
#include "policy/spec.h"

struct lease_refusal {
    const char *name; /* Agent Assembly's */
    enum domain domain;
    const char *text; /* it starts with the name */
};

/* `now` is on clock_boot_milliseconds. */
MUST_USE bool gate_admits_launch(const struct spec *spec, const struct document *effective, int64_t now,
                                 struct lease_refusal *out);
/* For a run that is going on, whose other leases may have lapsed. */
MUST_USE bool gate_admits_network(const struct spec *spec, const struct document *effective, int64_t now,
                                  struct error *err);
/* For entries of the allowlist, before the leases are issued. */
MUST_USE bool gate_covers_hosts(const struct leases *leases, const rules *hosts,
                                const struct document *effective, struct error *err);
/* allow_degraded may not waive a control that keeps the program within a lease's scope. */
void gate_require_scopes(struct spec *spec);
