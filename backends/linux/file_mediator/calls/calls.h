/* The handlers of calls. Each returns 0, an errno, CONTINUE or ANSWERED. Where it can, a handler makes the
 * same call on the descriptors that it has resolved, so that the kernel gives the errno. */
#pragma once

#include "backends/linux/file_mediator/judge.h"

#include <errno.h>

/* open.c */
int call_open(struct call *call);
int call_truncate(struct call *call);
int call_exec(struct call *call);
int call_chdir(struct call *call);
struct judgement judge_reading(const struct target *target);
/* Gives the caller `fd`, and closes it. A negative one stands for errno. */
int answer_with_fd(const struct call *call, int fd);
/* The same, but the caller goes on only once ours is closed, which takes one more exchange. */
int close_and_answer(const struct call *call, int fd);
/* Returns 0 if the plan lets the program write a file or directory of the sandbox's, and otherwise an errno.
 */
int check_writable(const struct target *target);

/* open_special.c: for what is not a regular file or a directory of the sandbox's. */
bool is_special(const struct target *target);
int open_special(const struct call *call);
/* As reopen_fd. The descriptor has O_NONBLOCK only if `flags` does. */
int open_without_blocking(int file, int flags);

/* open_fifo.c */
int open_fifo(const struct call *call, int flags);
/* Ends the processes that hold a FIFO open for a caller that has died. */
void end_stale_fifo_waiters(void);

/* entries.c */
int call_make(struct call *call);
int call_unlink(struct call *call);

/* rename.c */
int call_rename(struct call *call);
int call_link(struct call *call);
/* With the permissions and the times of `status`. */
MUST_USE bool copy_file(int from, int to, const struct stat *status);

/* metadata.c */
int call_set_metadata(struct call *call);

/* lookups.c */
int call_look(struct call *call);
int call_getcwd(struct call *call);
/* Fills the caller's buffer, unless its size is 0, and answers with `length`. A negative one stands for
 * errno. */
int answer_with_bytes(const struct call *call, const void *data, ssize_t length);

/* through_shim.c */
int call_through_shim(struct call *call);
bool is_question_of_shim(const struct call *call);
int answer_shim(const struct call *call);

/* For a call that the kernel may have, since Landlock refuses it in a guarded directory. If a directory on
 * the way is missing, it may be there by the time that the kernel looks, and the answer would be EACCES. */
static inline int leave_to_kernel(const struct target *target) {
    int errnum = target->errnum;
    return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP || target->is_too_deep ? errnum
                                                                                           : CONTINUE;
}
