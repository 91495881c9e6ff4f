/* What a guest can offer: what its sandbox holds, less what does not reach through a second kernel. */
#pragma once

#include "backends/backend.h"
#include "backends/guest/runtime.h"

/* Probes the sandbox. False, with `unavailable` set, if it cannot hold a guest. */
MUST_USE bool guest_probe(enum probe probe, const struct spec *spec, struct capabilities *out);
/* Chooses the runtime, and for the thorough probe boots it. */
MUST_USE bool guest_probe_runtime(const struct backend *backend, enum probe probe,
                                  const struct guest_runtime *runtime, struct capabilities *out,
                                  struct error *err);
void guest_narrow(const struct spec *spec, struct capabilities *capabilities);
