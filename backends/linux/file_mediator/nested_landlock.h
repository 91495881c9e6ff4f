/* A program may restrict itself further with Landlock, as aasm does inside another run. The mediator must not
 * do for it what it has given up. So it keeps each such ruleset, and carries out that program's calls in a
 * thread that has applied them too.
 *
 * Which rulesets a process has is told by its hard RLIMIT_LOCKS, which the kernel no longer uses, which a
 * child inherits, and which the program cannot set. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* Handlers for landlock_restrict_self, and for setrlimit and prlimit of RLIMIT_LOCKS. */
int nested_landlock_restrict(struct call *call);
int nested_landlock_keep_limit(const struct call *call);

/* Sets the call's `landlock_domain`. Returns 0 or an errno. */
int nested_landlock_identify(struct call *call);
/* Returns the handler's result. */
int nested_landlock_run(struct call *call, int (*handler)(struct call *call));
