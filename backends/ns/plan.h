/* Turns a request into the plan that aasm-launch carries out for aasm-ns. */
#pragma once

#include "backends/linux/sandbox.h"

/* Fills in the launcher's plan. Looks at the host, and changes nothing. */
MUST_USE bool ns_plan(struct linux_sandbox *sandbox, struct error *err);
