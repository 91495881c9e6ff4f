#include "oci/monitor_socket.h"

#include "base/fd.h"
#include "base/os/mountinfo.h"
#include "base/path.h"
#include "oci/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

static const char *name_of_mount(int directory, const char *path) {
    struct statx status;
    return statx(directory, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
                   status.stx_attributes & STATX_ATTR_MOUNT_ROOT
               ? text_format("%u:%u", status.stx_dev_major, status.stx_dev_minor)
               : NULL;
}

/* A namespace cannot serve as the name, since crun keeps it unreadable until the container has started. At
 * createRuntime the container has not pivoted yet, so its mount table has all the host's mounts, and is read
 * only as a last resort. */
const char *monitor_socket_name(pid_t process, const char *root) {
    mount_table table = {0};
    SCOPED_FD top = root ? open(text_format("/proc/%d/root", process), O_PATH | O_CLOEXEC) : -1;
    SCOPED_FD ours = top >= 0 ? fd_open_exact(top, text_format(".%s" INSIDE_DIRECTORY, root)) : -1;
    const char *name = ours >= 0 ? name_of_mount(ours, "") : NULL;
    if (name || !mountinfo_read(text_format("%d", process), &table)) return name;
    EACH (entry, &table)
        if (text_ends_with(entry->point, INSIDE_DIRECTORY)) name = entry->device;
    return name;
}

const char *monitor_socket_own_name(void) { return name_of_mount(AT_FDCWD, INSIDE_DIRECTORY); }

/* The directory is named through /proc/self/fd, since sun_path is short. */
static int open_socket(const char *directory, const char *name, bool serve) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    SCOPED_FD parent = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED_FD fd = parent >= 0 ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0) : -1;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", parent, name);
    if (fd < 0) return -1;
    if (!serve) return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? fd_take(&fd) : -1;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0) return -1;
    if (fchmodat(parent, name, 0666, 0) < 0) return -1;
    return listen(fd, SOMAXCONN) == 0 ? fd_take(&fd) : -1;
}

static int lock_state_directory(const struct settings *settings) {
    SCOPED_FD state = open(settings->host_env.state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return state >= 0 && flock(state, LOCK_EX) == 0 ? fd_take(&state) : -1;
}

int monitor_socket_open(const struct settings *settings, const char *name, struct error *err) {
    const char *path = path_join(settings_sockets(settings), name);
    SCOPED_FD lock = lock_state_directory(settings);
    bool is_free = lock >= 0 && (unlink(path) == 0 || errno == ENOENT);
    int fd = is_free ? open_socket(settings_sockets(settings), name, true) : -1;
    if (fd < 0) error_set(err, errno, "listen on %s", path);
    return fd;
}

int monitor_socket_connect(const char *directory, const char *name) {
    return open_socket(directory, name, false);
}

void monitor_socket_remove(const struct settings *settings, const char *name) {
    SCOPED_FD lock = lock_state_directory(settings);
    SCOPED_FD answer = lock >= 0 ? monitor_socket_connect(settings_sockets(settings), name) : -1;
    if (lock >= 0 && answer < 0 && errno == ECONNREFUSED) unlink(path_join(settings_sockets(settings), name));
}
