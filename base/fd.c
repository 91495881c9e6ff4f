#include "base/fd.h"

#include "base/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

bool fd_fill_standard(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) return false;
    return true;
}

bool fd_close_others(int first, const int *needed, size_t count) {
    for (unsigned from = (unsigned)first, next = 0; next != INT_MAX; from = next + 1) {
        next = INT_MAX; /* gVisor takes nothing higher */
        for (size_t i = 0; i < count; i++)
            if ((unsigned)needed[i] >= from && (unsigned)needed[i] < next) next = (unsigned)needed[i];
        if (next > from && close_range(from, next - 1, 0) < 0) return false;
    }
    return true;
}

static int open_by_steps(int directory, const char *path) {
    strings names = text_split(path, '/');
    int fd = openat(directory, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < names.count && fd >= 0; i++) {
        SCOPED_FD parent = fd;
        fd = openat(parent, names.items[i],
                    O_PATH | O_NOFOLLOW | O_CLOEXEC | (i + 1 < names.count ? O_DIRECTORY : 0));
    }
    return fd;
}

/* An outer sandbox, such as aasm itself, may hide openat2. */
int fd_open_exact(int directory, const char *path) {
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
    return fd < 0 && errno == ENOSYS ? open_by_steps(directory, path) : fd;
}

bool fd_read_all(int fd, size_t limit, struct buffer *out) {
    char chunk[4096];
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got <= 0) return got == 0;
        if (out->length + (size_t)got > limit) {
            errno = EFBIG;
            return false;
        }
        buffer_add(out, chunk, (size_t)got);
    }
}

bool fd_write_all(int fd, const void *data, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, length - done));
        if (wrote < 0) return false;
        done += (size_t)wrote;
    }
    return true;
}

bool fd_send(int socket, const void *data, size_t length, int fd) {
    union rights rights = {.room = {0}};
    struct iovec payload = {(void *)data, length};
    struct msghdr message = {.msg_iov = &payload, .msg_iovlen = 1};
    if (fd >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof fd);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.room + CMSG_LEN(0), &fd, sizeof fd);
        message.msg_control = &rights;
        message.msg_controllen = sizeof rights;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == (ssize_t)length;
}

/* If the peer exits with a message unread, one call fails. What it sent before that is still queued. */
static ssize_t receive(int socket, struct msghdr *message, int flags) {
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, message, flags));
    return got < 0 && errno == ECONNRESET ? TEMP_FAILURE_RETRY(recvmsg(socket, message, flags)) : got;
}

ssize_t fd_receive_data(int socket, void *data, size_t length, int flags) {
    struct iovec payload = {data, length};
    return receive(socket, &(struct msghdr){.msg_iov = &payload, .msg_iovlen = 1}, flags);
}

ssize_t fd_receive(int socket, void *data, size_t length, int *fd) {
    union rights rights = {.room = {0}};
    struct iovec payload = {data, length};
    struct msghdr message = {
        .msg_iov = &payload, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = CMSG_LEN(sizeof *fd)};
    ssize_t got = receive(socket, &message, MSG_CMSG_CLOEXEC);
    *fd = -1;
    if (got > 0 && message.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, rights.room + CMSG_LEN(0), sizeof *fd);
    if (got > 0 && *fd < 0 && (message.msg_flags & MSG_CTRUNC)) {
        errno = EMFILE;
        return -1;
    }
    return got;
}

bool file_read(const char *path, size_t limit, struct buffer *out) {
    SCOPED_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) return false;
    errno = EINVAL;
    return S_ISREG(status.st_mode) && fd_read_all(fd, limit, out);
}

bool file_read_after_lease(const char *path, size_t limit, struct buffer *out) {
    if (file_read(path, limit, out)) return true;
    if (errno != EAGAIN) return false;
    SCOPED_FD found = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (found < 0 || fstat(found, &status) < 0) return false;
    errno = EINVAL;
    if (!S_ISREG(status.st_mode)) return false;
    SCOPED_FD fd = open(text_format("/proc/self/fd/%d", found), O_RDONLY | O_CLOEXEC);
    return fd >= 0 && fd_read_all(fd, limit, out);
}

const char *file_text(const char *path, size_t limit) {
    struct buffer content = {0};
    return file_read(path, limit, &content) ? buffer_text(&content) : NULL;
}

static bool read_names(DIR *directory, size_t limit, strings *out) {
    if (!directory) return false;
    int failure = EFBIG;
    while (out->count <= limit) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            failure = errno;
            break;
        }
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            PUSH(out, text_slice(entry->d_name, strlen(entry->d_name)));
    }
    closedir(directory);
    strings_sort_unique(out);
    errno = failure;
    return !failure;
}

bool directory_names(const char *path, size_t limit, strings *out) {
    return read_names(opendir(path), limit, out);
}

bool directory_names_at(int parent, const char *name, size_t limit, strings *out) {
    SCOPED_FD fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (directory) fd_take(&fd);
    return read_names(directory, limit, out);
}

bool directories_make(const char *path, mode_t mode) {
    int result = mkdir(path, mode);
    if (result < 0 && errno == ENOENT && path[1]) {
        if (!directories_make(path_parent(path), mode)) return false;
        result = mkdir(path, mode);
    }
    return result == 0 ? chmod(path, mode) == 0 : errno == EEXIST;
}
