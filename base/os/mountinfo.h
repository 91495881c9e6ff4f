/* A process's mounts, as its mountinfo lists them. */
#pragma once

#include "base/text.h"

struct mount_entry {
    const char *device; /* MAJOR:MINOR */
    const char *root;   /* the part of the file system that is mounted */
    const char *point, *type;
};
typedef VEC(struct mount_entry) mount_table;

/* Passes over lines that it cannot read. */
mount_table mountinfo_parse(const char *mountinfo);
/* `process` is an id, or "self". It can be 64 MiB. Sets errno on failure. */
MUST_USE bool mountinfo_read(const char *process, mount_table *out);
