/* The backend's part in a network that the engine gave the container. */
#pragma once

#include "backends/backend.h"
#include "oci/monitor_protocol.h"

/* For a container with no veth to the proxy: what holds for its servers. */
void guest_network_offer(const struct guest_setup *setup, const struct spec *spec, struct capabilities *out);
/* Tells the socket mediator of a new sandbox about the container. */
MUST_USE bool guest_network_attach(const struct guest_setup *setup, struct sandbox *sandbox,
                                   struct error *err);
