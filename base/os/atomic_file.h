/* Writes a file so that it appears whole or not at all. These functions leave the cause in errno. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <sys/types.h>

struct atomic_file {
    int directory;
    const char *target;
    const char *temporary;
    int fd; /* for the caller to write to; -1 if it could not be created */
};

/* Creates a temporary file that will replace `target`, which is relative to `directory` as for openat.
 * atomic_file_finish must follow. */
struct atomic_file atomic_file_open(int directory, const char *target, mode_t mode);

/* No job may change a name with this prefix in a guarded directory. */
#define GUARDED_TEMPORARY_PREFIX ".aasm-guarded-"
/* As atomic_file_open, for a directory in which a job may be at work. `name` has no slash. */
struct atomic_file atomic_file_open_guarded(int directory, const char *name, mode_t mode);

MUST_USE bool atomic_file_write(const struct atomic_file *file, const char *text);
/* Gives the file its target's name if `written`, and otherwise removes it. */
MUST_USE bool atomic_file_finish(struct atomic_file *file, bool written);
