/* Makes a connect in a network namespace wait for the proxy's decision, and for the server. A filter on each
 * listener drops the client's SYN, and a raw socket gets a copy. The proxy later sends that copy again, with
 * a mark that the filter lets through, or answers it with a reset or an ICMP error. */
#pragma once

#include "netns/proxy/proxy.h"

/* For when the raw socket `fd` is readable. With `host_ports_only`, it is on the sandbox's loopback. */
void held_syn_receive(struct proxy *proxy, int fd, bool host_ports_only);
/* Gives an accepted socket to the connection that waits for it, or ends that if `fd` is -1. False if none
 * waits. */
bool held_syn_complete(const struct endpoint *client, const struct endpoint *dialled, int fd);
