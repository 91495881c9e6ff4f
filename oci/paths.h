/* Where aasm's own files are mounted in a container. */
#pragma once

#include "shim/trace_buffer.h"

#define INSIDE_DIRECTORY SHIM_DIRECTORY
#define INSIDE_PROGRAM INSIDE_DIRECTORY "/bin/aasm-oci"
#define INSIDE_HELPERS INSIDE_DIRECTORY "/libexec/aasm"
#define INSIDE_SOCKETS INSIDE_DIRECTORY "/monitors"

/* After INSIDE_PROGRAM, and before the container's own command. */
#define ENTER_WORD "aasm-enter"
