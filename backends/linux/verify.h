/* Reads the state of the program's process from outside, while it waits to be executed. */
#pragma once

#include "backends/event.h"
#include "backends/linux/launch/plan.h"

enum { NAMESPACE_COUNT = 7 };

struct expected_state {
    unsigned new_namespaces;               /* CLONE_NEW flags */
    ino_t our_namespaces[NAMESPACE_COUNT]; /* from which those have to differ */
    uint64_t our_filters;                  /* it has to have more */
};

MUST_USE bool verify_prepare(unsigned new_namespaces, struct expected_state *out, struct error *err);
/* `program` is a pidfd. */
MUST_USE bool verify_program(int program, const struct expected_state *expected,
                             const struct launch_plan *plan, struct error *err);
/* Emits what a check that has passed is evidence of. */
void verify_report(const struct expected_state *expected, uint64_t capabilities, const struct plan *plan,
                   const struct event_sink *sink);
