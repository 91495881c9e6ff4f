/* The symlinks that a repository tracks. Its index lists them, so no directory has to be searched. */
#pragma once

#include "base/text.h"

struct tracked_links {
    strings symlinks, submodules;
};

struct tracked_links git_tracked_links(const char *worktree);
