/* STATE/kept, which has a directory for each run that left files, named by its time. */
#pragma once

#include "backends/evidence.h"

#include <sys/stat.h>

struct kept_store {
    const char *path; /* NULL if there is no state directory */
    uint64_t room;    /* in bytes, for this run */
    struct kept_summary summary;
};

/* Creates nothing yet. `state` may be NULL. */
struct kept_store kept_store_begin(const char *state);
/* Copies the regular file or symlink that is the last component of `path`, in `parent`; or notes its loss. */
void kept_store_add(struct kept_store *store, int parent, const char *path, const struct stat *status);
void kept_store_note_loss(struct kept_store *store, const char *path, const char *why);
/* Removes earlier runs' files that are too old, or that take too much room. */
void kept_store_end(const struct kept_store *store);

/* Opens an entry for reading, whatever mode the program gave it. Follows no symlink. */
int kept_store_open_source(int parent, const char *name, int flags);
