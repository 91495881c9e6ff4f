/* A run's leases as a receipt has them: no reason and no selector is stored. Each returns an array, which is
 * empty for a run with none. */
#pragma once

#include "policy/spec.h"

struct json_object *receipt_leases(const struct spec *spec);
struct json_object *receipt_lease_ids(const struct spec *spec);
