/* The file policy as Landlock rules alone. A rule gives its rights to all that lies beneath it, and none
 * takes any back. */
#pragma once

#include "backends/capabilities.h"
#include "backends/linux/launch/plan.h"
#include "backends/linux/no_namespaces/rundir.h"

/* Adds the rules for the grants and the baseline. Looks at the host, and changes nothing. */
MUST_USE bool landlock_rules_plan(const struct spec *spec, const struct rundir *rundir,
                                  struct launch_plan *plan, struct error *err);
void landlock_rules_plan_proc(const struct file_spec *files, struct launch_plan *plan);
void landlock_rules_allow(struct launch_plan *plan, const char *path, mode_t mode, uint32_t rights);

/* Finds a place for the scratch. False, with `unavailable` set, if there is none. */
MUST_USE bool limitations_find_rundir_parent(struct capabilities *out);
/* What such rules leave open: on this kernel, and for one spec. */
void limitations_add(struct capabilities *capabilities);
void limitations_narrow(const struct spec *spec, struct capabilities *capabilities);
/* Whether something that is hidden lies inside a grant. */
bool landlock_rules_split_a_grant(const struct file_spec *files);
/* Whether the tree has the real home, and not one in the scratch. */
bool landlock_rules_keeps_home(const struct file_spec *files);
bool landlock_rules_shows_processes(const struct file_spec *files);
