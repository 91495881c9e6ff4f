#pragma once

/* Removes as much as it can of a directory that a hostile program has filled. Follows no link, at any depth.
 */
void remove_tree(int parent, const char *name);
