/* The mount namespace in which the supervisor, and so all that it starts, has the stage at the project's
 * path. */
#pragma once

#include "base/error.h"

/* Makes one and joins it, with a user namespace unless we are root. Returns its descriptor, or -1 if there is
 * none to be had. The process must have one thread. */
int namespaces_enter_new(void);
/* For another process. */
MUST_USE bool namespaces_enter(int mounts);
/* In that user namespace we have every capability. They are effective only while the stage is worked on.
 * Root's stay as they are. */
MUST_USE bool namespaces_use_capabilities(bool effective);
