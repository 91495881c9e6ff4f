/* A process's mounts, as its mountinfo lists them. */
#pragma once

#include "base/text.h"

struct mount_entry {
    const char *device; /* MAJOR:MINOR */
    const char *root;   /* the part of the file system that is mounted */
    const char *point, *type;
};
typedef VEC(struct mount_entry) mount_table;

/* Skips malformed lines. */
mount_table mountinfo_parse(const char *mountinfo);
/* `process` is a process id, or "self". Fails with errno set, which is EFBIG for a table over 64 MiB. */
MUST_USE bool mountinfo_read(const char *process, mount_table *out);
