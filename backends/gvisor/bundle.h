#pragma once

#include "backends/guest/runtime.h"

/* The OCI config.json with which runsc starts the guest's init. */
const char *gvisor_config(const struct guest_launch *launch);
