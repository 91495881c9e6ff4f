/* The connections of a sandbox that has no network namespace. Its supervisor mediates each connect, and
 * passes it on. */
#pragma once

#include "netns/proxy/proxy.h"

/* Takes `fd`: a connected TCP socket, or a SOCK_SEQPACKET socket on which the supervisor waits for an errno.
 * After 0, it sends the connected socket there. */
void fd_channel_take(struct proxy *proxy, const struct endpoint *dialled, int fd);
