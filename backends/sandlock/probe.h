/* What the sandlock backend can do on this host, and for one spec. */
#pragma once

#include "backends/backend.h"

void sandlock_probe(const struct backend *self, enum probe probe, const struct spec *spec,
                    struct capabilities *out);
void sandlock_narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities);
