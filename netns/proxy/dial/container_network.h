/* Makes the proxy dial and resolve from a container's network, so that the engine's rules for it apply. */
#pragma once

#include "netns/proxy/proxy.h"

/* Receives the namespace and the two files from `supervisor`. It has to come before proxy_prepare. */
MUST_USE bool container_network_join(struct proxy *proxy, int supervisor, struct error *err);
