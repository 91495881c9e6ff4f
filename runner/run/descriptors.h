#pragma once

#include "base/error.h"
#include "policy/spec.h"

/* Checks the program's descriptors, and describes those that delegate more than a stream. */
MUST_USE bool descriptors_check(const struct invocation *invocation, strings *delegated, struct error *err);
/* Refuses a descriptor through which a rule inside a write grant could be sidestepped. */
MUST_USE bool descriptors_check_reach(const struct spec *spec, struct error *err);
/* Both, for our `fd`, which is to be descriptor `number` of an exec. */
MUST_USE bool descriptors_check_received(const struct spec *spec, int fd, int number, strings *delegated,
                                         struct error *err);
