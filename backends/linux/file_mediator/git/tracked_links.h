/* The symlinks that a repository tracks. Its index lists them, so no directory has to be searched. */
#pragma once

#include "base/text.h"

/* Their paths, if `directory` is the top of a work tree. */
strings git_tracked_links(const char *directory);
