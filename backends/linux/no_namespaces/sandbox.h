/* One run with no mounts of its own, and what it is given instead: a home, a TMPDIR, the shim's board and the
 * trust files. */
#pragma once

#include "backends/linux/no_namespaces/rundir.h"
#include "backends/linux/sandbox.h"

struct lodging {
    struct execution execution; /* first, so that each can be had from the other */
    const struct spec *spec;
    struct rundir rundir;
    const char *real_home; /* which the scratch's stands in for; NULL if the tree has the real one */
    int trace_buffer;      /* the shim's, or -1 */
};

struct execution *lodging_begin(struct lodging *lodging);
/* All of the plan but the sockets and /proc. Changes nothing on the host. */
MUST_USE bool lodging_plan(struct lodging *lodging, const struct spec *spec,
                           const struct capabilities *capabilities, bool proxied, struct error *err);
/* Creates what that refers to. */
MUST_USE bool lodging_furnish(struct lodging *lodging, struct error *err);

void lodging_terminate(struct execution *execution);
void lodging_evidence(struct execution *execution, struct evidence *out);
