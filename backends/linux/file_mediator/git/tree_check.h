/* Changes of one name that change what other names mean: a directory's move, and the coming or going of what
 * makes a directory git's. These return 0, or an errno after recording any refusal. */
#pragma once

#include "backends/linux/file_mediator/judge.h"

/* Refuses if the directory holds something of the host's that is protected or denied. Gives EXDEV if only the
 * new names are, so that the program copies the files, and each is judged as it arrives. */
int tree_check_move(const struct call *call, const char *from, const char *to);
/* Before something of that type comes to a plain name. */
int tree_check_arrival(const struct call *call, const struct target *target, mode_t type);
/* Before a plain name goes. */
int tree_check_departure(const struct call *call, const struct target *target);
