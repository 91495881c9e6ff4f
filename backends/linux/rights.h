#pragma once

#include "base/os/landlock.h"
#include "policy/spec.h"

/* Other projects' runs open a tool's login by name, so no job may make that name lead elsewhere. */
enum { RIGHTS_NOT_FOR_LOGIN = RIGHT_MAKE_SYM | RIGHT_MAKE_FIFO | RIGHT_MAKE_SOCK | RIGHT_REFER };

/* What Landlock allows wherever the spec allows writing. */
static inline uint32_t rights_to_write(const struct spec *spec) {
    return spec_requirement(spec, CONTROL_NO_DELETION) ? RIGHTS_WRITE & ~RIGHTS_REMOVE : RIGHTS_WRITE;
}
