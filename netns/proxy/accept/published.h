/* Keeps a published port from accepting connections while nothing listens behind it. */
#pragma once

#include "netns/proxy/proxy.h"

/* `accepting` is the event of the socket that listens at `outside`. NULL if the port always accepts, as when
 * the kernel lacks tcp_diag. */
struct published_port *published_follow_server(struct proxy *proxy, struct event *accepting,
                                               const struct endpoint *outside, uint16_t inside);
/* Takes a sock_diag socket, which a confined proxy cannot open. */
void published_take_diag(int diag);
/* These accept NULL. The first looks for the server now. */
void published_poll(struct published_port *port);
void published_forget(struct published_port *port);
