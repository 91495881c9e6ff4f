/* Turns a policy's `tools` into a tool's own settings. */
#pragma once

#include "policy/tool/user_settings.h"

/* Adds to `settings`, and lists the rest in the spec as unmapped. Returns a text that stands for what it
 * added. */
const char *permissions_map(const struct sources *sources, const struct document *effective,
                            struct user_settings *settings);
