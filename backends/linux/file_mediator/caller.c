#include "backends/linux/file_mediator/caller.h"

#include "backends/linux/file_mediator/mediator.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/uio.h>

/* A chunk never crosses a page, and most paths fit in the first. The fields that are read come first in
 * `status`. */
enum { CHUNK_BYTES = 512, STATUS_BYTES = 512 };

const char *caller_entry(const struct call *call, const char *name) {
    return text_format("%d/%s", notif_thread(&call->notif), name);
}

/* If the id has gone to another process, that is one of the sandbox's: Landlock or the PID namespace keeps us
 * from any other. A container's filter may refuse process_vm_readv, and still allow the file. */
bool caller_read(const struct call *call, uint64_t address, void *out, size_t length) {
    const struct iovec ours = {out, length},
                       theirs = {(void *)(uintptr_t)address, length}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t got = process_vm_readv(notif_thread(&call->notif), &ours, 1, &theirs, 1, 0);
    if (got < 0 && (errno == ENOSYS || errno == EPERM)) {
        SCOPED_FD memory = openat(file_mediator.proc, caller_entry(call, "mem"), O_RDONLY | O_CLOEXEC);
        if (memory < 0) return false;
        got = pread(memory, out, length, (off_t)address);
    }
    errno = EFAULT;
    return got == (ssize_t)length;
}

const char *caller_string(const struct call *call, uint64_t address) {
    char text[PATH_MAX];
    for (size_t length = 0; length < sizeof text;) {
        size_t chunk = CHUNK_BYTES - (address + length) % CHUNK_BYTES;
        if (chunk > sizeof text - length) chunk = sizeof text - length;
        if (!caller_read(call, address + length, text + length, chunk)) return NULL;
        const char *end = memchr(text + length, '\0', chunk);
        if (end) return text_slice(text, (size_t)(end - text));
        length += chunk;
    }
    errno = ENAMETOOLONG;
    return NULL;
}

/* The file stays open for the next call, which mostly has the same caller. Once that has exited, reading it
 * fails. The kernel escapes a newline in the thread's name, so no line can be forged. */
static long status_field(const struct call *call, const char *key, int base) {
    static int file = -1;
    static pid_t thread;
    char status[STATUS_BYTES];
    ssize_t got = thread == notif_thread(&call->notif) ? pread(file, status, sizeof status - 1, 0) : -1;
    if (got < 0) {
        fd_drop(&file);
        thread = notif_thread(&call->notif);
        file = openat(file_mediator.proc, caller_entry(call, "status"), O_RDONLY | O_CLOEXEC);
        got = file < 0 ? -1 : pread(file, status, sizeof status - 1, 0);
    }
    if (got < 0) return -1;
    status[got] = '\0';
    const char *line = strstr(status, key);
    errno = ESRCH;
    return line ? strtol(line + strlen(key), NULL, base) : -1;
}

pid_t caller_process(const struct call *call) { return (pid_t)status_field(call, "\nTgid:", 10); }

pid_t caller_parent(const struct call *call) { return (pid_t)status_field(call, "\nPPid:", 10); }

int caller_adopt_umask(const struct call *call) {
    static int ours = -1;
    int theirs = (int)status_field(call, "\nUmask:", 8);
    if (theirs >= 0 && theirs != ours) umask((mode_t)(ours = theirs));
    return theirs;
}

bool caller_is_git(const struct call *call) {
    char program[PATH_MAX] = "";
    if (readlinkat(file_mediator.proc, caller_entry(call, "exe"), program, sizeof program - 1) < 0)
        return false;
    return text_equal(path_name(program), "git") || text_after(path_name(program), "git-");
}
