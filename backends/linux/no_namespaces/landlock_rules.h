/* The file policy as Landlock rules alone. A rule gives its rights to all that lies beneath it, and none
 * takes any back. */
#pragma once

#include "backends/capabilities.h"
#include "backends/linux/launch/plan.h"
#include "backends/linux/no_namespaces/rundir.h"

/* Adds the rules for the grants and the baseline. With `traps_reads`, the policy's own deny rules are left to
 * the file mediator. Looks at the host, and changes nothing. */
MUST_USE bool landlock_rules_plan(const struct spec *spec, const struct rundir *rundir, bool traps_reads,
                                  struct launch_plan *plan, struct error *err);
void landlock_rules_plan_proc(const struct file_spec *files, struct launch_plan *plan);
void landlock_rules_allow(struct launch_plan *plan, const char *path, mode_t mode, uint32_t rights);

/* Whether a grant for reading is split around a denied path. */
bool landlock_rules_split_a_grant(const struct file_spec *files, bool traps_reads);
/* Whether the program has the real home, and not one in the rundir. */
bool landlock_rules_keeps_home(const struct file_spec *files);
/* Whether the program may read its own part of /proc. */
bool landlock_rules_wants_proc(const struct file_spec *files);
bool landlock_rules_shows_processes(const struct file_spec *files);
