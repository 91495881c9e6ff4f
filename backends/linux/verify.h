/* Reads the state of the program's process from outside, while it waits to be executed. */
#pragma once

#include "backends/evidence.h"
#include "backends/linux/launch/plan.h"

enum { NAMESPACE_COUNT = 7 };

/* Ours, which the program's must differ from. */
struct outside {
    ino_t namespaces[NAMESPACE_COUNT];
    uint64_t filters;
    bool no_namespaces; /* then they are the same */
};

MUST_USE bool verify_prepare(struct outside *out, bool no_namespaces, struct error *err);
/* `program` is a pidfd. */
MUST_USE bool verify_program(int program, const struct outside *ours, const struct launch_plan *plan,
                             bool shares_network, struct error *err);
/* What a check that has passed is evidence of. */
void verify_evidence(const struct plan *plan, bool no_namespaces, struct evidence *out);
