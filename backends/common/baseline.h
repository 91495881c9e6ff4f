/* The part of the host that every program may read, so that it can start. */
#pragma once

#include "base/os/resolved_path.h"

typedef VEC(struct resolved_path) resolved_paths;

/* The system directories and the vetted parts of /etc and /var/lib, as far as they exist. Each costs start-up
 * time, so what only a terminal needs is left out unless the run is `interactive`. */
resolved_paths baseline_paths(bool interactive);

/* Devices that hold no state and give no access to the host. Ends with NULL. */
extern const char *const baseline_devices[];
