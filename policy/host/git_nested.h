/* Repositories beneath the project that are not its submodules. */
#pragma once

#include "policy/host/git_settings.h"

/* Adds their config files to the reader's `with_secrets` and `included`. It reads every directory but for
 * installed packages. */
void git_read_nested(struct git_reader *reader, const char *project);
