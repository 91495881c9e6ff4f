#pragma once

#include "backends/backend.h"

/* Sets `unavailable`, with the cause and the cure, unless this host can run the backend. */
void ns_probe(enum probe probe, struct capabilities *out);
/* Offers or withholds the controls that need a proxy. */
void ns_probe_network(enum probe probe, struct capabilities *out);
