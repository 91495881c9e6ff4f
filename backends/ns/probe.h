#pragma once

#include "backends/backend.h"

/* What the thorough probe found missing, as bits of `capabilities.gaps`. */
enum { GAP_TRANSPARENT = 1 << 0, GAP_PROXY = 1 << 1, GAP_CGROUP = 1 << 2, GAP_BROKER = 1 << 3 };

/* Sets `unavailable`, with the cause and the cure, unless this host can run the backend. */
void ns_probe(enum probe probe, struct capabilities *out);
/* Offers or withholds the controls that need a proxy. */
void ns_probe_network(enum probe probe, const struct spec *spec, struct capabilities *out);
/* Sets `cgroup`, if a ceiling has a use for one. */
void ns_probe_cgroup(enum probe probe, const struct spec *spec, struct capabilities *out);
