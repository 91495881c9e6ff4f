/* Sorts what the file mediator reports during a run by the grant that it would take. */
#pragma once

#include "base/format/path_use.h"
#include "runner/learn/path_set.h"

/* Paths are real, and the run's policy allowed each, but for the last two sets. */
struct collector {
    const struct file_spec *files;
    struct grantable grantable;
    struct path_set baseline;
    struct path_set read, written, sockets, symlinks, looked_symlinks;
    struct path_set made;        /* by the job, in a directory that is not to be granted for their sake */
    struct path_set looked;      /* only looked at, where a grant would give much more */
    struct path_set listed;      /* directories that are not to be granted for that */
    struct path_set ungrantable; /* needed a grant that is never proposed */
    struct path_set failed_reads, failed_writes;
    uint64_t unknown_calls;
};

/* It lasts as long as the process. */
struct collector *collector_create(const struct spec *spec);
void collector_add(struct collector *collector, const struct path_use *use);
/* How many uses may be missing from a policy. */
uint64_t collector_lost(const struct collector *collector);
