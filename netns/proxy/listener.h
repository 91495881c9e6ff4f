/* The proxy's listening sockets, and what becomes of each connection that they accept. */
#pragma once

#include "netns/proxy/proxy.h"

/* Takes `fd`. For a published port, `inside` is the port in the sandbox. */
MUST_USE bool listeners_add(struct proxy *proxy, enum listener_kind kind, int fd, uint16_t inside,
                            struct error *err);
/* Binds each published port on the host's loopback. */
MUST_USE bool listeners_publish(struct proxy *proxy, struct error *err);
/* Accepts the connections that the sandbox has already made, and then stops listening. */
void listeners_close(struct proxy *proxy);
