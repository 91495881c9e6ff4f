#pragma once

#include "base/text.h"

#include <sys/stat.h>

/* The names that a file with several has beneath `top`. The kernel keeps no list of them, so the first call
 * walks that whole tree. Names that are made afterwards are not found. */
strings hard_links_of(const char *top, const struct stat *status);
