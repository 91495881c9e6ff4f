/* The config files of the plan's `git_configs`. The program reads a copy without the secrets, and they are
 * put back into what it writes. */
#pragma once

#include "backends/linux/file_mediator/git/content.h"

/* By its real path. */
bool secret_config_at(const char *path);
/* The same, or by another hard link. */
bool secret_config_is(const struct target *target);
/* Whether a path, as the program wrote it, ends with the name of one. */
bool secret_config_may_be(const char *path);
/* Makes `file` and `status` those of the copy, which is empty if the file lies outside the grants. Returns 0
 * or an errno. */
int secret_config_substitute(struct target *target);
/* What a verdict on one has to be, so that no other name or descriptor leads to its content. */
struct judgement secret_config_judge(struct judgement judgement, struct change change);
/* Puts the secrets of `before` into `after`, if it is one. */
void secret_config_restore(struct content *content);
