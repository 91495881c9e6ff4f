/* The kernel drops a signal that a container's first process has no handler for, as it has none just after
 * the runtime has executed the supervisor. So a request to end is also noted in a file, which the monitor
 * reads once the supervisor has its handlers. */
#pragma once

#include "oci/runtime/settings.h"

/* Does nothing unless the signal asks a process to end. */
void early_signal_note(const struct settings *settings, const char *id, int signal);
/* Removes the note, and returns its signal; or 0. */
int early_signal_take(const struct settings *settings, const char *id);
/* As a runtime's `kill` reads one: a number, or a name with or without SIG. 0 if it is none of those that
 * count. */
int early_signal_named(const char *word);
