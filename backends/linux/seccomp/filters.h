/* The system call filters of a launch, and the names of the calls. */
#pragma once

#include "backends/linux/launch/plan.h"
#include "backends/negotiate.h"

/* What loading a program needs. It is joined to every allow list, and shares no name with upstream's fifteen.
 */
extern const char *const startup_calls[];

/* Takes back the policy's lists where they would leave no program able to start. */
void filters_narrow(const struct spec *spec, struct capabilities *capabilities);
/* The built-in filter, whose refusals go to a listener. */
struct bytes filters_built_in(bool single_process);
/* The policy's own lists, as a filter that answers EPERM. Empty if it has none. */
MUST_USE bool filters_compile(const struct spec *spec, const struct plan *plan, struct bytes *out,
                              struct error *err);
const char *syscall_name(int number);
