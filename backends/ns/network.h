/* What aasm-ns can offer of the network, and how a spec's network is laid out. */
#pragma once

#include "backends/common/services.h"

extern const struct network_hooks ns_network_hooks;

void ns_network_narrow(const struct spec *spec, struct capabilities *capabilities);

/* The contents of /etc/hosts and /etc/resolv.conf; the second may be NULL. */
const char *ns_network_hosts(const struct spec *spec);
const char *ns_network_resolver(const struct spec *spec);
