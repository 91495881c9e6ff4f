#pragma once

#include "base/error.h"

/* Leaves this process able to use its descriptors, dial IP addresses and read /etc/hosts, and little else. */
MUST_USE bool confine_self(struct error *err);
