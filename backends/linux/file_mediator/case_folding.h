/* Compares names as the file system that holds them does. */
#pragma once

#include <stdbool.h>

/* Two names or paths that some file system takes for the same have the same result. */
const char *fold_case(const char *text);
/* Whether a directory on the way to `path` may take different names for the same. */
bool path_may_fold_case(const char *path);
/* Whether the last component of a real path is `name`. */
bool path_is_named(const char *path, const char *name);
