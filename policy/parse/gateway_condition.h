/* The checks that Agent Assembly makes of `requires_approval_if` when it loads a policy. They cover words,
 * not grammar: its gateway asks for approval whenever it cannot parse a condition. */
#pragma once

/* NULL, or the first fault and its cure. Nothing nests, and the time is linear in the length. */
const char *gateway_condition_problem(const char *condition);
