/* Keeps a published port from accepting connections while nothing listens behind it. */
#pragma once

#include "netns/proxy/proxy.h"

/* `accepting` is the event of the socket that listens at `outside`. Call it before confinement. If the kernel
 * lacks tcp_diag, the port always accepts. */
void published_follow_server(struct proxy *proxy, struct event *accepting, const struct endpoint *outside,
                             uint16_t inside);
