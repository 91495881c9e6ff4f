/* --isolation none. */
#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"

/* Why this run may not go unconfined, or NULL. */
const char *unconfined_objection(const struct policy *policy, const struct spec *spec);
/* Becomes the program, with the caller's whole environment. Returns an exit status only if it cannot. */
int unconfined_exec(const struct spec *spec);
