#pragma once

#include "backends/backend.h"

/* Sets `unavailable`, with the cause and the cure, or else offers what this host lets aasm-ns enforce. */
void ns_probe(const struct backend *self, enum probe probe, const struct spec *spec,
              struct capabilities *out);
