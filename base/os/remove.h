#pragma once

/* Removes as much as it can of a directory that a hostile program has filled. It never follows a symlink, and
 * has no limit on depth. */
void remove_tree(int parent, const char *name);
