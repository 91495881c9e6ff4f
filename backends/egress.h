/* What the proxy's events show. */
#pragma once

#include "backends/evidence.h"

void egress_evidence(const struct egress_log *log, struct evidence *out);
