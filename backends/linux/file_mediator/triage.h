/* Of the calls that are trapped only for a redirected path or for /proc, nearly all name neither, and the
 * kernel can have them. Landlock still applies to those, so a wrong answer here gives the program nothing. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* False if it is plain at a glance that the kernel can have the call. */
bool triage_needs_resolving(const struct call *call);
/* The same, once its paths are resolved. */
bool triage_needs_handling(const struct call *call);
/* Whether it lies in the directory in /proc of one of the program's processes, and they may read those. */
bool is_in_own_proc(const struct target *target);
