/* What a tree with no mounts of its own is given instead: a home, a TMPDIR, the shim's board and the trust
 * files. */
#pragma once

#include "backends/execution.h"
#include "backends/scratch.h"

struct lodging {
    struct execution *execution;
    const struct spec *spec;
    struct scratch scratch;
    const char *real_home; /* which the scratch's stands in for; NULL if the tree has the real one */
};

/* Adds the rules and the variables. Changes nothing on the host. */
void lodging_plan(struct lodging *lodging);
/* Creates it all. For `struct surroundings`. */
MUST_USE bool lodging_furnish(void *lodging, struct error *err);
/* Puts what the shim saw in the policy's terms. */
void lodging_translate(const struct lodging *lodging, struct trace *trace);
