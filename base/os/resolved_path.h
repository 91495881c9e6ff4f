/* What a path names on this host, with every symlink on the way to it. */
#pragma once

#include "base/text.h"

#include <sys/stat.h>

struct link {
    const char *path, *target;
};

struct resolved_path {
    const char *path;       /* free of symlinks as far as it exists */
    mode_t mode;            /* 0 if it could not be reached */
    int errnum;             /* why not */
    const char *blocked_at; /* with EACCES, the directory that could not be searched */
    dev_t device;
    ino_t inode;
    VEC(struct link) links;
};

/* Stops at /proc, whose links mean something else to each process, and takes the rest as written. */
struct resolved_path resolve_path(const char *absolute);
/* As resolve_path, but if the last component is a symlink, it is not followed. */
struct resolved_path resolve_path_parent(const char *absolute);
/* As resolve_path of `relative` in `directory`, and quicker. `fd` is that directory, from fd_open_exact. */
struct resolved_path resolve_path_in(int fd, const char *directory, const char *relative);
