#include "backends/linux/seccomp/notif.h"

#include "base/fd.h"
#include "base/os/descendants.h"
#include "base/os/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum { PATH_BYTES = 64, ANSWER_ATTEMPTS = 3 };

/* ENOENT: the caller has died. After any other failure, such as EINTR, it is still waiting. */
static void respond(const struct notif *notif, struct seccomp_notif_resp response) {
    response.id = notif->request.id;
    for (int attempt = 0; attempt < ANSWER_ATTEMPTS; attempt++)
        if (ioctl(notif->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0 || errno == ENOENT) return;
}

void notif_answer(const struct notif *notif, int errnum) {
    respond(notif, (struct seccomp_notif_resp){.error = -errnum});
}

void notif_continue(const struct notif *notif) {
    respond(notif, (struct seccomp_notif_resp){.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

void notif_answer_value(const struct notif *notif, int value) {
    respond(notif, (struct seccomp_notif_resp){.val = value});
}

static int add_descriptor(const struct notif *notif, __u32 flags, int fd, int number, bool close_on_exec) {
    struct seccomp_notif_addfd addition = {notif->request.id, flags, (__u32)fd, (__u32)number,
                                           close_on_exec ? O_CLOEXEC : 0};
    return ioctl(notif->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition);
}

int notif_add_descriptor(const struct notif *notif, int fd, bool close_on_exec, bool answers) {
    return add_descriptor(notif, answers ? SECCOMP_ADDFD_FLAG_SEND : 0, fd, 0, close_on_exec);
}

void notif_answer_with(const struct notif *notif, int fd, bool close_on_exec) {
    if (notif_add_descriptor(notif, fd, close_on_exec, true) < 0) notif_answer(notif, errno);
}

bool notif_replace(const struct notif *notif, int number, int fd, bool close_on_exec) {
    return add_descriptor(notif, SECCOMP_ADDFD_FLAG_SETFD, fd, number, close_on_exec) >= 0;
}

bool notif_is_waiting(const struct notif *notif) {
    return ioctl(notif->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notif->request.id) == 0;
}

bool notif_read(const struct notif *notif, __u64 address, void *out, size_t length) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/mem", notif_thread(notif));
    SCOPED_FD memory = open(path, O_RDONLY | O_CLOEXEC);
    if (memory < 0 || !notif_is_waiting(notif)) return false;
    bool whole = pread(memory, out, length, (off_t)address) == (ssize_t)length;
    errno = EFAULT;
    return whole;
}

ino_t notif_socket(const struct notif *notif, int number) {
    char path[PATH_BYTES], link[PATH_BYTES] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", notif_thread(notif), number);
    bool named = readlink(path, link, sizeof link - 1) > 0;
    const char *inode = named && notif_is_waiting(notif) ? text_after(link, "socket:[") : NULL;
    if (!inode) errno = named ? ENOTSOCK : errno == ENOENT ? EBADF : errno;
    return inode ? strtoul(inode, NULL, 10) : 0;
}

long notif_fdinfo_field(const struct notif *notif, int number, const char *key, int base) {
    char file[PATH_BYTES];
    snprintf(file, sizeof file, "fdinfo/%d", number);
    return proc_field(notif_thread(notif), file, key, base);
}
