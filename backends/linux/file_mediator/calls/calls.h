/* The handlers of calls. Each returns 0, an errno, CONTINUE or ANSWERED. Where it can, a handler makes the
 * same call on the descriptors that it has resolved, so that the kernel gives the errno. */
#pragma once

#include "backends/linux/file_mediator/call.h"

#include <errno.h>

/* open.c */
int call_open(struct call *call);
int call_truncate(struct call *call);
int call_exec(struct call *call);
int call_chdir(struct call *call);
/* Gives the caller `fd`, and closes it. A negative one stands for errno. */
int answer_with_fd(const struct call *call, int fd);

/* open_special.c: for what is not a regular file or a directory of the sandbox's. */
bool is_special(const struct target *target);
int open_special(const struct call *call);

/* entries.c */
int call_make(struct call *call);
int call_unlink(struct call *call);

/* rename.c */
int call_rename(struct call *call);
int call_link(struct call *call);

/* metadata.c */
int call_set_metadata(struct call *call);

/* For a call that the kernel may have, since Landlock refuses it in a guarded directory. There, a real path
 * that is too long for us is no reason to say EACCES. */
static inline int leave_to_kernel(const struct target *target) {
    return target->errnum == ENAMETOOLONG ? ENAMETOOLONG : CONTINUE;
}
