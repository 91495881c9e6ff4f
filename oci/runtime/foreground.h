#pragma once

#include "oci/runtime/settings.h"

/* Runs the runtime as a child, passes each signal on to it, and returns its status. A runtime holds back the
 * signals that come while it sets a container up, and sends them just when they can be dropped, so they have
 * to be noted here. Negative if the runtime cannot be run. */
int foreground_run(const struct settings *settings, const char *id, char *const *argv, struct error *err);
