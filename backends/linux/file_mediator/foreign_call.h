/* A system call of another architecture, such as i386 or x32. The filter's lists do not apply to its numbers,
 * so none is ever carried out. */
#pragma once

#include "backends/linux/file_mediator/call.h"

/* Reports it, and kills the caller's process. Returns the errno to answer with. */
int foreign_call_end(const struct call *call);
