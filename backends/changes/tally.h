/* Counts of changes, in words. */
#pragma once

#include "backends/changes/change_set.h"

struct tally {
    size_t added, modified, deleted;
};

/* A directory that only comes or goes with its entries does not count. */
void tally_add(struct tally *tally, const change_set *set, const struct change *change);
/* As in "3 files (1 added, 2 deleted)". */
const char *tally_text(const struct tally *tally);
/* The same for a whole set, with what is in git's directories counted apart. */
const char *tally_of_run(const change_set *set);
/* The outermost .git directory that holds the path, or NULL. */
const char *git_directory_holding(const char *path);
