/* Opens published ports on a container's own addresses. A mediated program's sockets are bound to the
 * loopback device. Undoing that takes a capability over the container's network, which only the monitor has.
 */
#pragma once

#include "oci/monitor/monitor.h"

/* Makes the channel on which supervisors ask, and answers it from the monitor's loop. */
MUST_USE bool published_ports_serve(struct monitor *monitor, struct error *err);
