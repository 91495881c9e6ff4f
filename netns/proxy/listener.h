/* The proxy's listening sockets, and what becomes of each connection that they accept. */
#pragma once

#include "netns/proxy/proxy.h"

/* These take `fd`. */
MUST_USE bool listeners_add(struct proxy *proxy, enum listener_kind kind, int fd, struct error *err);
MUST_USE bool listeners_add_published(struct proxy *proxy, struct published port, int fd, struct error *err);
/* Binds each published port on the host's loopback. */
MUST_USE bool listeners_publish(struct proxy *proxy, struct error *err);
/* Closes the ports that are no longer published, and opens each other whose server is up. */
void listeners_follow_rules(struct proxy *proxy);
/* Accepts the connections that the sandbox has already made, and then stops listening. */
void listeners_close(struct proxy *proxy);
