/* What a proxy lets a backend offer, and what its events show. */
#pragma once

#include "backends/evidence.h"

/* Offers the controls that need a proxy, or if `problem` is set withholds them. */
void egress_offer(struct capabilities *capabilities, const char *problem);
/* The limitations of a network that is shared, or that goes through the run's proxy. */
void egress_narrow(const struct spec *spec, struct capabilities *capabilities);
/* Adds the variables that tell clients of a proxy at ADDRESS:PORT. */
void egress_announce(strings *environment, const char *proxy);
void egress_evidence(const struct egress_log *log, struct evidence *out);
