/* What a sandbox with no mounts gets in its rundir: a home, a TMPDIR, the shim with its trace buffer, and the
 * trust files. */
#pragma once

#include "backends/linux/no_namespaces/sandbox.h"

/* Adds their Landlock rules and variables to the plan. Changes nothing on the host. */
void run_files_plan(struct subreaper_sandbox *sandbox);
MUST_USE bool run_files_create(struct subreaper_sandbox *sandbox, struct error *err);
/* Rewrites the paths that the shim recorded as the policy would name them. */
void run_files_translate(const struct subreaper_sandbox *sandbox, struct trace *trace);
