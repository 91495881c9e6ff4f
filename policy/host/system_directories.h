/* The directories that every baseline provides. */
#pragma once

#include <stdbool.h>

extern const char *const system_directories[];
/* Whether a real path lies in one of them. */
bool path_is_system(const char *path);
