/* Asks the kernel, at the moment of dialling, whether an address is this host's own. */
#pragma once

#include "policy/net/address.h"

/* A descriptor, or -1. */
int routes_open(void);
/* Also true if the kernel does not say. */
bool routes_is_own(int routes, const struct address *address);
