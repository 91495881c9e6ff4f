/* Finds repositories by their directories, and not by a config, which a job can change. Each function adds to
 * the reader's `with_secrets` and `included`. */
#pragma once

#include "policy/host/git_settings.h"

/* Those in the `modules` of a git directory. */
void git_read_modules(struct git_reader *reader, const char *git_dir);
/* Those beneath the project. It reads every directory but for installed packages. */
void git_read_nested(struct git_reader *reader, const char *project);
