#pragma once

#include "runner/receipts/redact.h"

/* As JSON: what a reviewer asks first about a run. It is called before the program starts, which could change
 * it. */
const char *predicate_measure(const struct spec *spec, const struct policy *policy,
                              const struct host_env *host_env);
