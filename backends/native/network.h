/* Leads the connections of aasm-native's program to the proxy, from the launch or from later on. */
#pragma once

#include "backends/linux/sandbox.h"

extern const struct network_hooks native_network_hooks;

/* After proxy_client_open_fd_channel. */
MUST_USE bool native_network_open_relay(struct linux_sandbox *sandbox, const struct proxy_client *proxy,
                                        struct error *err);
/* Adds the variables that clients need to find the proxy, or to resolve names once there is one. */
void native_network_announce(const struct sandbox_request *request, strings *environment);
