/* The keys that only a gateway can enforce. They are checked, and reported as unmapped. */
#pragma once

#include "policy/parse/reader.h"

key_reader read_scope, read_tools, read_budget, read_gateway_map, read_approval_timeout;

extern const struct key schedule_keys[], budget_keys[], data_keys[], approval_keys[];
