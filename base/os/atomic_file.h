/* A file that appears whole, in place of any that had its name. These leave the cause in errno. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <sys/types.h>

struct atomic_file {
    int directory;
    const char *target, *name;
    int fd; /* to be filled; -1 if it could not be made */
};

/* `target` is relative to `directory`, as for openat. atomic_file_finish has to follow. */
struct atomic_file atomic_file_open(int directory, const char *target, mode_t mode);
MUST_USE bool atomic_file_write(const struct atomic_file *draft, const char *text);
/* Puts it in place if it was `filled`, and otherwise removes it. */
MUST_USE bool atomic_file_finish(struct atomic_file *draft, bool filled);
