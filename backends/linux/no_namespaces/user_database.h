/* The user database of a sandbox with no mounts. It has the program's account, whatever name service holds
 * that on the host, with the home that the program has. */
#pragma once

#include "policy/spec.h"

/* Their names in /etc. */
extern const char *const user_database_files[];

/* Writes those that have to differ from the host's into `directory`. `home` is NULL if the program has the
 * real one. It may wait for a name service, so it is for a process of its own. */
MUST_USE bool user_database_write(const struct spec *spec, const char *home, bool has_many_users,
                                  const char *directory);
