/* Changes to the files of git's that are shared with the host. The program never has a descriptor that can
 * write one: the bytes that were checked are written by us. These return 0 or an errno. */
#pragma once

#include "backends/linux/file_mediator/git/content.h"

/* Replaces `target` with the content, mode and times of `source`. If the check fails, `*why` is set. */
int checked_file_install(const struct judgement *judgement, struct target *target, int source,
                         const char **why);
/* Gives the name a new inode with that content. */
int checked_file_write(int directory, const char *name, struct bytes content, const struct stat *status);
/* These record a refusal. */
int checked_file_may_leave(const struct call *call, const struct judgement *judgement,
                           const struct target *target);
int checked_file_remove(const struct call *call, const struct judgement *judgement,
                        const struct target *target);

/* Around any change of such a file. The first returns what the second takes. */
size_t checked_file_before_change(const struct git_file *file);
void checked_file_after_change(const struct git_file *file, size_t hash_bytes);
