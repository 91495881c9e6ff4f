#include "backends/linux/mediator/notif.h"

#include "base/fd.h"
#include "base/os/descendants.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum { PATH_BYTES = 64 };

/* An answer fails only if the caller has died. */
void call_answer(const struct call *call, int errnum) {
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call->request.id, .error = -errnum});
}

void call_continue(const struct call *call) {
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call->request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

static bool add_descriptor(const struct call *call, __u32 flags, int fd, int number, bool close_on_exec) {
    struct seccomp_notif_addfd addition = {call->request.id, flags, (__u32)fd, (__u32)number,
                                           close_on_exec ? O_CLOEXEC : 0};
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition) >= 0;
}

void call_answer_with(const struct call *call, int fd, bool close_on_exec) {
    if (!add_descriptor(call, SECCOMP_ADDFD_FLAG_SEND, fd, 0, close_on_exec)) call_answer(call, errno);
}

bool call_replace(const struct call *call, int number, int fd, bool close_on_exec) {
    return add_descriptor(call, SECCOMP_ADDFD_FLAG_SETFD, fd, number, close_on_exec);
}

/* While the call still waits, its id has not gone to another process. */
static bool is_waiting(const struct call *call) {
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->request.id) == 0;
}

bool call_read(const struct call *call, __u64 address, void *out, size_t length) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/mem", call_thread(call));
    SCOPED_FD memory = open(path, O_RDONLY | O_CLOEXEC);
    if (memory < 0 || !is_waiting(call)) return false;
    bool whole = pread(memory, out, length, (off_t)address) == (ssize_t)length;
    errno = EFAULT;
    return whole;
}

ino_t call_socket(const struct call *call, int number) {
    char path[PATH_BYTES], link[PATH_BYTES] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", call_thread(call), number);
    bool named = readlink(path, link, sizeof link - 1) > 0;
    const char *inode = named && is_waiting(call) ? text_after(link, "socket:[") : NULL;
    if (!inode) errno = named ? ENOTSOCK : errno == ENOENT ? EBADF : errno;
    return inode ? strtoul(inode, NULL, 10) : 0;
}

long call_descriptor_figure(const struct call *call, int number, const char *key, int base) {
    char file[PATH_BYTES];
    snprintf(file, sizeof file, "fdinfo/%d", number);
    return process_figure(call_thread(call), file, key, base);
}
