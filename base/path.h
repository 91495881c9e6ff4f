/* Absolute paths as text. Nothing here touches the file system. */
#pragma once

#include <stdbool.h>

/* Drops `.`, doubled and trailing slashes. Keeps `..`, whose meaning depends on symlinks. */
const char *path_clean(const char *path);
/* `path` if it is absolute, else `path` beneath `directory`; cleaned. */
const char *path_join(const char *directory, const char *path);
const char *path_parent(const char *path);
const char *path_name(const char *path);
bool path_has_dotdot(const char *path);
/* Whether `path` is `root` or lies beneath it, by whole components. */
bool path_within(const char *path, const char *root);
/* An order in which everything beneath a directory follows it directly. */
int path_compare(const char *a, const char *b);
