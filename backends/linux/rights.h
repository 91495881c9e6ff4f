#pragma once

#include "base/os/landlock.h"
#include "policy/spec.h"

/* What Landlock allows wherever the spec allows writing. */
static inline uint32_t rights_to_write(const struct spec *spec) {
    return spec_requirement(spec, CONTROL_NO_DELETION) ? RIGHTS_WRITE & ~RIGHTS_REMOVE : RIGHTS_WRITE;
}
