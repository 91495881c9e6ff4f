/* The grants of files that cover the records of several runs. */
#pragma once

#include "runner/learn/path_set.h"
#include "runner/learn/proposal.h"

/* A path in a run's own project starts with ${PROJECT}, and any other is real. */
struct proposed_paths {
    struct grantable grantable;
    struct path_set read, written;
};

/* Adds the entries of filesystem.read.allow and write.allow. */
void proposed_paths_add(struct proposal *proposal, struct json_object *records, struct proposed_paths *out);
/* Whether they cover a real path of that record's run. */
bool proposed_paths_cover(const struct proposed_paths *paths, struct json_object *record, const char *path,
                          bool writes);
void proposed_paths_free(struct proposed_paths *paths);
