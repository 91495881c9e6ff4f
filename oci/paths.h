/* Where aasm's own files are mounted in a container. */
#pragma once

#include "shim/trace_buffer.h"

#define INSIDE_DIRECTORY SHIM_DIRECTORY
#define INSIDE_PROGRAM INSIDE_DIRECTORY "/bin/aasm-oci"
#define INSIDE_HELPERS INSIDE_DIRECTORY "/libexec/aasm"
#define INSIDE_SOCKETS INSIDE_DIRECTORY "/monitors"
/* The same program. It is short, since it is written over the path of an exec; see runtime/exec_listener.h.
 */
#define INSIDE_ALIAS "/dev/@"

/* After INSIDE_PROGRAM, and before the container's own command. */
#define ENTER_WORD "aasm-enter"
