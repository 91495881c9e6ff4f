/* A container's network: where its proxy dials from, and how the program reaches that proxy. */
#pragma once

#include "oci/monitor/monitor.h"

/* In the hook. It fetches the secrets. */
void monitor_network_plan(struct monitor *monitor, const struct document *policy, struct diagnostics *found);
/* At the monitor's start. */
MUST_USE bool monitor_network_prepare(struct monitor *monitor, struct error *err);
/* When the first supervisor has connected, and so no program has run. A failure becomes the set-up's problem.
 */
void monitor_network_connect(struct monitor *monitor);
void monitor_network_end(struct monitor *monitor);
