/* The paths that the file mediator redirects into the rundir, in place of the mounts that aasm-ns has there.
 */
#pragma once

#include "backends/linux/no_namespaces/sandbox.h"

/* The groups of the built-in filter that those paths and /proc/self need. */
unsigned private_paths_rule_groups(const struct file_spec *files);
/* Once the plan has its other Landlock rules. Changes nothing on the host. */
void private_paths_plan(struct subreaper_sandbox *sandbox);
