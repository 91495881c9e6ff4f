/* A run's view of one path, as it is kept on disk. Its directory holds the record, and each copy that has
 * been given out for mounting, named by a number. Only the latest copy counts. */
#pragma once

#include "backends/changes/change_set.h"
#include "backends/changes/placeholders.h"

struct view {
    const char *directory; /* in the store; not recorded */
    const char *path;      /* NULL if there is no record */
    const char *run_id;
    uint32_t uid, gid; /* as in a change */
    struct inode mount_point;
    uint32_t copy;
    bool absent;      /* the path is absent in the view, so the copy is missing or only stands in for that */
    change_set first; /* each path, from the host's state to the state with which the view started */
};

const char *view_directory(const char *run_id, const char *path);
/* In the store. */
const char *view_copy(const struct view *view);

MUST_USE bool view_read(int store, const char *directory, struct view *out, struct error *err);
MUST_USE bool view_write(int store, const struct view *view, struct error *err);

/* A stored_layout for a view. */
void code_view(struct codec *codec, void *value);
