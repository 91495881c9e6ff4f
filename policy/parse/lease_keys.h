/* The keys of authority.leases. */
#pragma once

#include "policy/parse/reader.h"

extern const struct key lease_keys[];
key_reader read_leases;
