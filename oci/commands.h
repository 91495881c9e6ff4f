/* The three things that aasm-oci can be. Each returns its exit status, unless it executes something else. */
#pragma once

#include "oci/runtime/settings.h"

int oci_runtime(struct settings *settings, strings *words);
/* `words` starts with the stage. */
int oci_hook(struct settings *settings, const strings *words);
/* Inside the container. */
int oci_enter(char **command);
