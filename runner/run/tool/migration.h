/* Copies from the one state that 0.1.0 kept for all of a tool's projects, which stays as it is. */
#pragma once

#include "runner/run/tool/places.h"

/* Fills `into` with the login. Its shared keys go to the top directory. */
MUST_USE bool migrate_login(const struct tool_places *places, const struct job_dir *old,
                            const struct job_dir *into);
/* Fills `into` with this project's part. */
MUST_USE bool migrate_project(const struct tool_places *places, const struct job_dir *old,
                              const struct job_dir *into);
