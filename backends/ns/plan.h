/* Turns a request into the plan that aasm-launch carries out for aasm-ns. */
#pragma once

#include "backends/ns/sandbox.h"

/* Fills in the launcher's plan. Looks at the host, and changes nothing. */
MUST_USE bool ns_plan(struct ns_sandbox *ns, struct error *err);
