/* Asks the kernel's routing table, just before a connect, whether an address is one of this host's own. */
#pragma once

#include "policy/net/address.h"

#include <libmnl/libmnl.h>

/* NULL on failure, with errno set. Call it before the proxy's seccomp filter forbids netlink sockets. */
struct mnl_socket *routes_open(void);
/* Fails closed: also true if the kernel gives no answer. */
bool routes_is_own(const struct mnl_socket *routes, const struct address *address);
