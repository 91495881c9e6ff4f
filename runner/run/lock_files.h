/* Which files of a package manager's cache a project's lock file needs. */
#pragma once

#include "policy/setup/entry.h"

/* Paths relative to `cache`, the host's. They need not exist, and a job may have written `text`. */
strings lock_file_packages(enum lock_file kind, const char *text, const char *cache);
