/* What the shim and the file mediator agree on, for the calls that the mediator cannot make for a program:
 * chdir, execve, bind, connect and inotify_add_watch.
 *
 * If such a call names a redirected path, the mediator fails it with REDIRECT_ERRNO. The shim then reads one
 * of these extended attributes of the path, and calls again with the answer. Only the mediator has them. */
#pragma once

#include <errno.h>

/* None of those calls has this error of its own, and execvp does not go on along PATH after it. */
enum { REDIRECT_ERRNO = EXDEV };

/* As the directory of a readlinkat, it keeps the call from the mediator. The kernel ignores it, if the path
 * is absolute. */
enum { NOT_REDIRECTED = -4096 };

/* A redirected directory has one of these names. */
#define REDIRECTED_TMP "tmp"
#define REDIRECTED_SHM "shm"

/* The real path, and a NUL. */
#define ATTRIBUTE_REAL_PATH "aasm.path"
/* For a script: its interpreter, and that one's argument if it has one, each ended by a NUL. */
#define ATTRIBUTE_INTERPRETER "aasm.interpreter"

/* The kernel reads this much of a script. */
enum { MAX_INTERPRETER_LINE = 256 };
