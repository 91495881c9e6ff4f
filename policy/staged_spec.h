/* Fits a spec to the stage of its transaction. */
#pragma once

#include "policy/spec.h"

bool spec_excludes(const struct recording_spec *recording, const char *path);
/* The excluded paths count as absent from now on. */
void spec_leave_out_excluded(struct spec *spec);
/* For a stage that is not at the project's path, but at that path beneath `prefix`. What the spec says of the
 * project then holds for the stage, and the project itself is denied. */
void spec_move_project(struct spec *spec, const char *prefix);
