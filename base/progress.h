/* One line on stderr that says how long work is getting on. It appears after half a second, and only if this
 * process is in the foreground of a terminal there. Until then it makes no system call. Nothing here changes
 * errno. */
#pragma once

#include <poll.h>
#include <stddef.h>

/* For the rest of this process. */
void progress_silence(void);

/* `total` is how many files there are, or 0 if that is not known. */
const char *progress_begin(const char *activity, size_t total);
void progress_end(const char *const *unused);
/* Until the end of the enclosing block, which erases the line. Nothing else may be printed meanwhile. */
#define PROGRESS_SCOPE(activity, total)                                                                      \
    __attribute__((cleanup(progress_end), unused)) const char *scope_progress =                              \
        progress_begin(activity, total)

/* Starts the next part of the work. Outside a scope, this and the next do nothing. */
void progress_continue(const char *activity, size_t total);
/* Counts files as done, and draws the line if that is due. */
void progress_advance(size_t files);
/* As poll, but it goes on after a signal, and keeps the line up to date. */
int progress_poll(struct pollfd *sources, size_t count, int milliseconds);
