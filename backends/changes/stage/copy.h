/* Copies a project, for a stage that cannot be an overlay. It follows no symlink. */
#pragma once

#include "policy/spec.h"

/* Fills the empty directory `to`. Hard links stay together, and contents are shared by reflink where the file
 * system can. What we may not read is there, and empty. */
MUST_USE bool copy_project(const struct file_spec *files, const char *to, struct error *err);
/* Gives a copy of a directory the attributes of the original, as far as we may. Both are open for reading, or
 * the original with O_PATH. Leaves the cause in errno. */
MUST_USE bool copy_directory_attributes(int from, int to, bool has_entries);
