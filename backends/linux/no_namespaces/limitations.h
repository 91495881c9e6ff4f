/* What a backend with no namespaces needs from the host, and what its Landlock rules leave open. */
#pragma once

#include "backends/capabilities.h"

/* Finds a directory to hold the rundir. False, with `unavailable` set, if there is none. */
MUST_USE bool limitations_find_rundir_parent(struct capabilities *out);
/* Adds the limitations that hold for every spec on this kernel. */
void limitations_add(struct capabilities *capabilities);
/* Adds those of one spec. */
void limitations_narrow(const struct spec *spec, struct capabilities *capabilities);
