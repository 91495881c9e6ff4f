/* A bounded set of paths. When it is full, crowded directories take the place of what lies in them. */
#pragma once

#include "runner/learn/grantable.h"

enum { MAX_SET_PATHS = 4096, MAX_SET_BYTES = 1 << 20 };

/* Zeroed is empty, with each path standing for all beneath it, and no folding. */
struct path_set {
    const struct grantable *folding; /* says which directories it may be folded to; or NULL */
    bool is_exact;                   /* a path stands only for itself */
    strings paths;                   /* in the order of path_compare */
    uint64_t lost;
    bool cannot_fold;
    size_t bytes; /* that the paths have taken of the arena */
    struct arena arena;
};

/* Copies `path`. */
void path_set_add(struct path_set *set, const char *path);
/* The member that stands for `path`, or NULL. */
const char *path_set_find(const struct path_set *set, const char *path);
/* Whether it was a member. */
bool path_set_remove(struct path_set *set, const char *path);
size_t path_set_count_within(const struct path_set *set, const char *directory);
/* Folds each directory that holds `crowd` members, deepest first. A broad one takes many more. */
void path_set_fold(struct path_set *set, size_t crowd);
