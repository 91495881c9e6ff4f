/* The administrator's settings for a tool. It reads them in place, so they are granted as they are. */
#pragma once

#include "policy/tool/sources.h"

/* Those that exist, and their entries two levels down, which may be symlinks. */
strings managed_paths(const struct tool *tool);
/* Refuses a run that would go without them, or that would show a secret in them unasked. */
void managed_check(const struct sources *sources);
