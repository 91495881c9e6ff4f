/* What a proxy lets a backend offer. */
#pragma once

#include "backends/capabilities.h"

/* Offers the controls that need a proxy, or if `problem` is set withholds them. */
void egress_offer(struct capabilities *capabilities, const char *problem);
/* The limitations of a network that is shared, or that goes through a proxy. */
void egress_narrow(const struct network_spec *network, struct capabilities *capabilities);
/* Adds the variables that tell clients of a proxy at ADDRESS:PORT. */
void egress_announce(strings *environment, const char *proxy);
