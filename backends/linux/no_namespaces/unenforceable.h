/* The restrictions that lie inside a writable grant, where Landlock cannot hold them. */
#pragma once

#include "backends/common/postcheck.h"

/* Withholds the controls that they belong to. Pure. */
void unenforceable_narrow(const struct file_spec *files, struct capabilities *capabilities);
/* The paths that are checked after the run instead. */
postchecks unenforceable_postchecks(const struct file_spec *files);
