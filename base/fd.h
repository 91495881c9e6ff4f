#pragma once

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <sys/types.h>
#include <unistd.h>

static inline void fd_drop(int *fd) {
    int saved = errno;
    if (*fd >= 0) close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int fd_take(int *fd) {
    int moved = *fd;
    *fd = -1;
    return moved;
}

#define SCOPED_FD __attribute__((cleanup(fd_drop), unused)) int

/* Opens /dev/null on any of descriptors 0 to 2 that is closed, so that nothing of ours lands there. */
MUST_USE bool fd_fill_standard(void);
/* Closes every descriptor from `first` up that is not `needed`. */
MUST_USE bool fd_close_others(int first, const int *needed, size_t count);
/* An O_PATH descriptor, or -1. Follows no symlink: if the last component is one, that is what it opens. */
int fd_open_exact(int directory, const char *path);
/* These leave the cause in errno; more than `limit` bytes is EFBIG. */
MUST_USE bool fd_read_all(int fd, size_t limit, struct buffer *out);
MUST_USE bool fd_write_all(int fd, const void *data, size_t length);

/* One datagram, with a descriptor attached unless `fd` is negative. */
MUST_USE bool fd_send(int socket, const void *data, size_t length, int fd);
/* As recv, but it still gives what a peer sent before it exited with a message unread. */
ssize_t fd_receive_data(int socket, void *data, size_t length, int flags);
/* The same. `*fd` is the attached descriptor, or -1. */
ssize_t fd_receive(int socket, void *data, size_t length, int *fd);

/* Reads a regular file of at most `limit` bytes. Never blocks on a FIFO: anything but a regular file is
 * EINVAL. */
MUST_USE bool file_read(const char *path, size_t limit, struct buffer *out);
/* As file_read, but waits for the holder of a lease to give it up, where that gives EAGAIN. */
MUST_USE bool file_read_after_lease(const char *path, size_t limit, struct buffer *out);
/* As file_read, but returns the content up to the first NUL, or NULL on failure. */
const char *file_text(const char *path, size_t limit);
/* The sorted names in a directory. More than `limit` is EFBIG. */
MUST_USE bool directory_names(const char *path, size_t limit, strings *out);
/* The same for `name` in `parent`, which is not followed if it is a symlink. */
MUST_USE bool directory_names_at(int parent, const char *name, size_t limit, strings *out);
/* As mkdir -p. The directories that it creates get `mode`, whatever the umask. */
MUST_USE bool directories_make(const char *path, mode_t mode);
