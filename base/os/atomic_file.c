#include "base/os/atomic_file.h"

#include "base/fd.h"
#include "base/os/random.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>

static struct atomic_file open_temporary(int directory, const char *target, const char *temporary,
                                         mode_t mode) {
    return (struct atomic_file){directory, target, temporary,
                                openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
}

struct atomic_file atomic_file_open(int directory, const char *target, mode_t mode) {
    const char *slash = strrchr(target, '/');
    /* Not the process id, which two containers that share a directory can both have. */
    const char *random = random_hex(16);
    if (!random) return (struct atomic_file){.fd = -1};
    const char *temporary =
        text_format("%.*s.aasm-draft-%s", slash ? (int)(slash + 1 - target) : 0, target, random);
    return open_temporary(directory, target, temporary, mode);
}

struct atomic_file atomic_file_open_guarded(int directory, const char *name, mode_t mode) {
    const char *random = random_hex(16);
    return random ? open_temporary(directory, name, text_format(GUARDED_TEMPORARY_PREFIX "%s", random), mode)
                  : (struct atomic_file){.fd = -1};
}

bool atomic_file_write(const struct atomic_file *file, const char *text) {
    return file->fd >= 0 && fd_write_all(file->fd, text, strlen(text));
}

/* Some file systems report write errors only on close. */
static bool rename_temporary(struct atomic_file *file) {
    if (close(fd_take(&file->fd)) < 0) return false;
    return renameat(file->directory, file->temporary, file->directory, file->target) == 0;
}

bool atomic_file_finish(struct atomic_file *file, bool written) {
    if (file->fd < 0) return false;
    if (written && rename_temporary(file)) return true;
    int failure = errno;
    fd_drop(&file->fd);
    unlinkat(file->directory, file->temporary, 0);
    errno = failure;
    return false;
}
