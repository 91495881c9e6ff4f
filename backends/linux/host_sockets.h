/* The host's Unix sockets inside file grants. Before Landlock ABI 9, a backend has to keep them from the
 * program itself. */
#pragma once

#include "policy/spec.h"

/* The real paths of those that are bound now, in this network namespace, and that no rule grants. */
MUST_USE bool host_sockets_find(const struct spec *spec, strings *out, struct error *err);
