#include "netns/login_store.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/clock.h"

#include <fcntl.h>
#include <poll.h>

enum { RETRY_NANOSECONDS = 10 * 1000 * 1000 };

int login_store_open(const char *path) { return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC); }

const char *login_store_read(int store) {
    SCOPED_FD file = openat(store, LOGIN_STORE_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct buffer content = {0};
    return file >= 0 && fd_read_all(file, MAX_LOGIN_STORE_BYTES, &content) ? buffer_text(&content) : NULL;
}

bool login_store_write(int store, const struct login_tokens *tokens, struct error *err) {
    struct atomic_file file = atomic_file_open(store, LOGIN_STORE_FILE, 0600);
    bool written = atomic_file_write(&file, login_tokens_format(tokens)) && fsync(file.fd) == 0;
    return (atomic_file_finish(&file, written) && fsync(store) == 0) ||
           error_set(err, errno, "write " LOGIN_STORE_FILE);
}

int login_store_open_lock(int store) {
    return openat(store, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

/* The proxy's seccomp filter allows neither flock nor nanosleep. */
bool login_store_lock(int lock, int milliseconds) {
    const int64_t deadline = clock_milliseconds() + milliseconds;
    while (fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0) {
        if (errno != EAGAIN || clock_milliseconds() >= deadline) return false;
        ppoll(NULL, 0, &(struct timespec){.tv_nsec = RETRY_NANOSECONDS}, NULL);
    }
    return true;
}

void login_store_unlock(int lock) { fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}); }

/* The proxy parses the sandbox's bytes, so what it sends is checked, and is not waited for. */
bool login_store_receive(const char *path, int pipe, size_t length, struct login_tokens *out,
                         struct error *err) {
    if (length > MAX_LOGIN_STORE_BYTES) return error_set(err, EFBIG, "receive them");
    char *text = arena_alloc(length + 1, 1);
    if (fcntl(pipe, F_SETFL, O_NONBLOCK) < 0 || read(pipe, text, length) != (ssize_t)length)
        return error_set(err, errno, "receive them");
    if (!login_tokens_parse(text, out, err)) return false;
    SCOPED_FD store = login_store_open(path);
    return store >= 0 ? login_store_write(store, out, err) : error_set(err, errno, "open it");
}
