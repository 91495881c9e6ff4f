#pragma once

#include "base/error.h"

/* For precreate. False if Podman's command line could have it restart the container without our hook, and so
 * run what the job has left, unconfined. */
MUST_USE bool restart_keeps_hooks(struct error *err);
