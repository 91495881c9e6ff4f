#include "base/os/atomic_file.h"

#include "base/fd.h"
#include "base/os/random.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>

struct atomic_file atomic_file_open(int directory, const char *target, mode_t mode) {
    const char *slash = strrchr(target, '/');
    /* Not the process id, which two containers that share a directory can both have. */
    const char *random = random_hex(16);
    if (!random) return (struct atomic_file){directory, target, "", -1};
    const char *name =
        text_format("%.*s.aasm-draft-%s", slash ? (int)(slash + 1 - target) : 0, target, random);
    return (struct atomic_file){directory, target, name,
                                openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
}

bool atomic_file_write(const struct atomic_file *draft, const char *text) {
    return draft->fd >= 0 && fd_write_all(draft->fd, text, strlen(text));
}

/* Some file systems report errors only on close. */
bool atomic_file_finish(struct atomic_file *draft, bool filled) {
    if (filled && close(fd_take(&draft->fd)) == 0 &&
        renameat(draft->directory, draft->name, draft->directory, draft->target) == 0)
        return true;
    int failure = errno;
    fd_drop(&draft->fd);
    unlinkat(draft->directory, draft->name, 0);
    errno = failure;
    return false;
}
