/* Looks programs up in a value of PATH, which may be NULL. A relative entry starts from `cwd`. If `cwd` is
 * NULL such an entry is skipped, so that a file in the project cannot replace a program. */
#pragma once

#include "base/text.h"

strings path_search_directories(const char *search, const char *cwd);
/* Every regular file of that name, executable or not, in order. */
strings path_search_files(const char *search, const char *cwd, const char *name);
/* The first of those that is executable, or NULL. */
const char *path_search(const char *search, const char *cwd, const char *name);
/* Whether it is an executable regular file. `path` may be NULL. */
bool path_is_program(const char *path);
