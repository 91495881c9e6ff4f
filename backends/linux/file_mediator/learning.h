/* Under --learn, tells the supervisor which of the host's paths each call names. No control depends on it. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* Before the call is handled. While the caller `is_starting`, all but its execve are the launcher's own
 * steps. */
void learning_note(const struct call *trapped, bool is_starting);
