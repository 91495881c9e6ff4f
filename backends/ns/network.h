/* What aasm-ns can offer of the network, and how a spec's network is laid out. */
#pragma once

#include "backends/evidence.h"
#include "base/error.h"

/* Offers the controls that need a proxy, or if `problem` is set withholds them. */
void ns_network_offer(struct capabilities *capabilities, const char *problem);
/* Records that clients have to be told of the proxy, and why. */
void ns_network_fall_back(struct capabilities *capabilities, const char *problem);
void ns_network_narrow(const struct spec *spec, struct capabilities *capabilities);
/* Adds the variables that tell clients of the proxy. */
void ns_network_announce(strings *environment);

/* The contents of /etc/hosts and /etc/resolv.conf; the second may be NULL. */
const char *ns_network_hosts(const struct spec *spec);
const char *ns_network_resolver(const struct spec *spec);
