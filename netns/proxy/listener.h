/* The proxy's listening sockets, and what becomes of each connection that they accept. */
#pragma once

#include "netns/proxy/proxy.h"

/* Takes `fd`. `inside` is the tree's port, for a published one. */
MUST_USE bool listeners_add(struct proxy *proxy, enum listener_kind kind, int fd, uint16_t inside,
                            struct error *err);
/* Binds each published port on the host's loopback. */
MUST_USE bool listeners_publish(struct proxy *proxy, struct error *err);
/* Takes in what the tree has sent already, and then listens no more. */
void listeners_close(struct proxy *proxy);
