#include "backends/linux/file_mediator/caller.h"

#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/set_ids.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/uio.h>

/* A chunk never crosses a page, and most paths fit in the first. The fields that are read come first in
 * `status`. */
enum { CHUNK_BYTES = 512, STATUS_BYTES = 512, MAX_PROC_FILE_BYTES = 1 << 20 };

const char *caller_entry(const struct call *call, const char *name) {
    return text_format("%d/%s", notif_thread(&call->notif), name);
}

const char *caller_descriptor_entry(const struct call *call, int number) {
    return caller_entry(call, number == AT_FDCWD ? "cwd" : text_format("fd/%d", number));
}

static int open_memory(const struct call *call, int access) {
    int memory = openat(file_mediator.proc, caller_entry(call, "mem"), access | O_CLOEXEC),
        earlier = memory < 0 ? set_ids_memory(notif_thread(&call->notif)) : -1;
    return earlier < 0 ? memory : fcntl(earlier, F_DUPFD_CLOEXEC, 0);
}

/* If the id has gone to another process, that is one of the sandbox's: Landlock or the PID namespace keeps us
 * from any other. A container's filter may refuse process_vm_readv, and still allow the file. */
bool caller_read(const struct call *call, uint64_t address, void *out, size_t length) {
    const struct iovec ours = {out, length},
                       theirs = {(void *)(uintptr_t)address, length}; /* NOLINT(performance-no-int-to-ptr) */
    AS_INSPECTOR(call);
    ssize_t got = process_vm_readv(notif_thread(&call->notif), &ours, 1, &theirs, 1, 0);
    if (got < 0 && (errno == ENOSYS || errno == EPERM)) {
        SCOPED_FD memory = open_memory(call, O_RDONLY);
        if (memory < 0) return false;
        got = pread(memory, out, length, (off_t)address);
    }
    errno = EFAULT;
    return got == (ssize_t)length;
}

bool caller_write(const struct call *call, uint64_t address, const void *data, size_t length) {
    const struct iovec ours = {(void *)data, length},
                       theirs = {(void *)(uintptr_t)address, length}; /* NOLINT(performance-no-int-to-ptr) */
    if (!notif_is_waiting(&call->notif)) return false;
    AS_INSPECTOR(call);
    ssize_t put = process_vm_writev(notif_thread(&call->notif), &ours, 1, &theirs, 1, 0);
    if (put < 0 && (errno == ENOSYS || errno == EPERM)) {
        SCOPED_FD memory = open_memory(call, O_WRONLY);
        if (memory < 0) return false;
        put = pwrite(memory, data, length, (off_t)address);
    }
    errno = EFAULT;
    return put == (ssize_t)length;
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

/* Empty on failure. */
static const char *text_of_entry(const struct call *call, const char *name) {
    struct buffer text = {0};
    AS_INSPECTOR(call);
    SCOPED_FD fd = openat(file_mediator.proc, caller_entry(call, name), O_RDONLY | O_CLOEXEC);
    return fd >= 0 && fd_read_all(fd, MAX_PROC_FILE_BYTES, &text) ? buffer_text(&text) : "";
}

const char *caller_status(const struct call *call) { return text_of_entry(call, "status"); }

static unsigned long bits_after(const char *text, const char *key, int base) {
    const char *line = strstr(text, key);
    return line ? strtoul(line + strlen(key), NULL, base) : 0;
}

static bool stat_descriptor(const struct call *call, int number, struct stat *link) {
    const char *entry = caller_entry(call, text_format("fd/%d", number));
    AS_INSPECTOR(call);
    return fstatat(file_mediator.proc, entry, link, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The link's mode shows whether the descriptor can read or write, which mostly saves reading its flags. */
bool caller_has_open(const struct call *call, int number) {
    struct stat link;
    if (!stat_descriptor(call, number, &link)) {
        if (errno == ENOENT) errno = EBADF;
        return false;
    }
    if (link.st_mode & (S_IRUSR | S_IWUSR)) return true;
    unsigned long flags = bits_after(text_of_entry(call, text_format("fdinfo/%d", number)), "\nflags:", 8);
    errno = EBADF;
    return !(flags & O_PATH);
}

bool caller_has_free_descriptor(const struct call *call) {
    struct rlimit limit;
    struct stat link;
    if (prlimit(notif_thread(&call->notif), RLIMIT_NOFILE, NULL, &limit) < 0) return true;
    for (int number = (int)limit.rlim_cur; number-- > 0;)
        if (!stat_descriptor(call, number, &link)) return true;
    return false;
}

/* A signal for the process may be left to another thread. The one that it has woken goes back to sleep in a
 * wait that is only killable, which shows as state D. */
bool caller_is_interrupted(const struct call *call) {
    const char *status = text_of_entry(call, "status");
    unsigned long pending = bits_after(status, "\nSigPnd:", 16) | bits_after(status, "\nShdPnd:", 16);
    return pending & ~bits_after(status, "\nSigBlk:", 16) && strstr(status, "\nState:\tD");
}

bool caller_would_die_of(const struct call *call, int signal) {
    const char *status = text_of_entry(call, "status");
    unsigned long survived = bits_after(status, "\nSigBlk:", 16) | bits_after(status, "\nSigIgn:", 16) |
                             bits_after(status, "\nSigCgt:", 16);
    return *status && !(survived >> (signal - 1) & 1);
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

const char *caller_program(const struct call *call) {
    char program[PATH_MAX];
    AS_INSPECTOR(call);
    ssize_t length = readlinkat(file_mediator.proc, caller_entry(call, "exe"), program, sizeof program - 1);
    return text_slice(program, length < 0 ? 0 : (size_t)length);
}

bool caller_is_git(const struct call *call) {
    const char *program = caller_program(call);
    return text_equal(path_name(program), "git") || text_after(path_name(program), "git-");
}
