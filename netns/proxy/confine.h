#pragma once

#include "base/error.h"

/* Leaves this process able to use its descriptors, dial IP addresses and read /etc/hosts, and little else. */
MUST_USE bool confine_self(struct error *err);
/* The same, but it can also read the files in `readable`, unless that is NULL. */
MUST_USE bool confine_self_reading(const char *readable, struct error *err);
