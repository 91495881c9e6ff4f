/* A change set in the format of git's patches. */
#pragma once

#include "backends/changes/change_set.h"
#include "backends/changes/git_client.h"

/* One change. A file that becomes a symlink, or the reverse, has two parts: a deletion and a creation. */
struct file_patch {
    const struct change *change;
    const char *name; /* relative to the project */
    size_t part_count;
    struct patch_part {
        const struct file_state *old, *new;
        struct git_hunks hunks;
    } parts[2];
};

/* One for each change. `objects` is the real path of the contents' directory. */
MUST_USE bool patches_make(const change_set *set, const char *project, const char *objects,
                           struct file_patch **out, struct error *err);
/* Appends nothing for a change that git does not record, such as a directory's. */
void patch_write(struct buffer *out, const struct file_patch *patch, bool with_binary);
/* What the patch cannot say about a change, or NULL. */
const char *patch_remark(const change_set *set, const struct change *change);

/* `path` as seen from `project`, with `..` if it lies outside. */
const char *patch_name(const char *project, const char *path);
/* `prefix` and `name`, quoted as git does. The result is printable ASCII. */
const char *patch_quote(const char *prefix, const char *name);
