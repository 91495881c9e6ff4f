/* Answers the sandbox's DNS queries from the policy. Only SRV and TXT queries for what it allows are
 * forwarded. */
#pragma once

#include "netns/proxy/proxy.h"

/* For when the UDP socket `fd` is readable. */
void dns_server_datagrams(struct proxy *proxy, int fd);
/* Takes a TCP connection. */
void dns_server_stream(struct proxy *proxy, int fd);
