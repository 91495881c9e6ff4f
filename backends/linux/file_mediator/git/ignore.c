#include "backends/linux/file_mediator/git/ignore.h"

#include "backends/linux/file_mediator/mediator.h"
#include "base/fd.h"
#include "base/format/git_config.h"
#include "base/path.h"

#include <fcntl.h>

#define HEADING "\n# Protected paths that this run has removed. aasm rewrites what follows.\n"

const char *git_ignore_line(const char *relative) {
    struct buffer line = {0};
    if (strchr(relative, '\n')) return NULL;
    buffer_add(&line, "/", 1);
    for (const char *at = relative; *at; at++) {
        buffer_add(&line, "\\", strchr("\\*?[ ", *at) != NULL);
        buffer_add(&line, at, 1);
    }
    buffer_add(&line, "\n", 1);
    return buffer_text(&line);
}

static const char *line_for(const char *path) {
    for (const char *top = path; top[1];) {
        top = path_parent(top);
        if (access(path_join(top, ".git"), F_OK) == 0)
            return git_ignore_line(path + strlen(top) + (top[1] != '\0'));
    }
    return NULL;
}

/* The program could have put a symlink to a protected path on the way. */
static int open_directory(const char *path) {
    int fd = fd_open_exact(AT_FDCWD, path);
    if (fd >= 0 || errno != ENOENT || !path[1]) return fd;
    SCOPED_FD parent = open_directory(path_parent(path));
    return parent >= 0 && mkdirat(parent, path_name(path), S_IRWXU) == 0
               ? fd_open_exact(parent, path_name(path))
               : -1;
}

/* If this fails, `git add -A` fails on the socket, and so records nothing wrong. */
void git_ignore_removed(const strings *paths) {
    const char *file = file_mediator.plan->guard.git_ignore;
    struct buffer text = {0};
    struct stat status;
    SCOPED_FD directory = *file ? open_directory(path_parent(file)) : -1;
    SCOPED_FD fd = directory < 0
                       ? -1
                       : openat(directory, path_name(file),
                                O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | (paths->count ? O_CREAT : 0),
                                S_IRUSR | S_IWUSR);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        !fd_read_all(fd, (size_t)MAX_GIT_FILE_BYTES * 2, &text))
        return;
    const char *heading = strstr(buffer_text(&text), HEADING);
    off_t kept = heading ? heading - text.data : (off_t)text.length;
    struct buffer lines = {0};
    EACH (path, paths) {
        const char *line = line_for(*path);
        if (line) buffer_printf(&lines, "%s%s", lines.length ? "" : HEADING, line);
    }
    bool written = ftruncate(fd, kept) == 0 && lseek(fd, kept, SEEK_SET) == kept &&
                   fd_write_all(fd, lines.data, lines.length);
    (void)written;
}
