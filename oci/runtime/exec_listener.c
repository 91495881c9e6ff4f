#include "oci/runtime/exec_listener.h"

#include "backends/linux/seccomp/notif.h"
#include "base/fd.h"
#include "base/os/random.h"
#include "base/os/spawn.h"
#include "oci/paths.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { FIRST_CONNECTION_MILLISECONDS = 60000, NAME_DIGITS = 16, MAX_STATE_BYTES = 4096, STOP_BYTE = 'q' };

/* The runtime is the only code in that process so far, so nothing changes the path again. Returns an errno.
 */
static int replace_path(const struct notif *notif) {
    char old[sizeof INSIDE_ALIAS];
    const off_t address = (off_t)notif->request.data.args[0];
    SCOPED_FD memory = open(text_format("/proc/%d/mem", notif_thread(notif)), O_RDWR | O_CLOEXEC);
    if (memory < 0 || !notif_is_waiting(notif) || pread(memory, old, sizeof old, address) != sizeof old)
        return EPERM;
    if (strnlen(old, sizeof old) < strlen(INSIDE_ALIAS)) return EINVAL;
    return pwrite(memory, INSIDE_ALIAS, sizeof old, address) == sizeof old ? 0 : EPERM;
}

/* A signal can interrupt the call, which then comes again. */
static void answer(int listener, bool is_entrypoint) {
    for (struct pollfd source = {listener, POLLIN, 0};
         poll(&source, 1, -1) == 1 && source.revents & POLLIN;) {
        struct notif notif = {.listener = listener};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notif.request) < 0) continue;
        int errnum = is_entrypoint ? 0 : replace_path(&notif);
        struct seccomp_notif_resp response = {notif.request.id, .error = -errnum,
                                              .flags =
                                                  errnum ? 0 : (unsigned)SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0) return;
    }
}

/* The first listener is the entrypoint's, whose arguments precreate has rewritten. */
static int serve(void *path) {
    bool has_entrypoint = false;
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1,
                has_entrypoint ? -1 : FIRST_CONNECTION_MILLISECONDS) == 1) {
        ARENA_SCOPE;
        char state[MAX_STATE_BYTES];
        SCOPED_FD connection = accept4(STDIN_FILENO, NULL, NULL, SOCK_CLOEXEC);
        SCOPED_FD listener = -1;
        if (connection < 0 ||
            (fd_receive(connection, state, sizeof state, &listener) == 1 && *state == STOP_BYTE))
            break;
        if (listener < 0) continue;
        answer(listener, !has_entrypoint);
        has_entrypoint = true;
    }
    return unlink(path) < 0;
}

static int open_socket(const char *path, bool listens) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    errno = ENAMETOOLONG;
    if (strlen(path) >= sizeof address.sun_path) return -1;
    memcpy(address.sun_path, path, strlen(path));
    SCOPED_FD fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool opened = fd >= 0 && (listens ? bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                                            listen(fd, SOMAXCONN) == 0
                                      : connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return opened ? fd_take(&fd) : -1;
}

bool exec_listener_start(struct json_object *config, struct settings *settings, struct error *err) {
    const char *prefix = text_format("%s/exec-", settings->host_env.state),
               *stated = json_text_at(config, "linux.seccomp.listenerPath"),
               *digits = random_hex(NAME_DIGITS);
    if (stated && *stated && !text_after(stated, prefix))
        return error_set(
            err, 0,
            "the container has a seccomp listener, and a process can have only one; remove listenerPath");
    SCOPED_FD earlier = stated && *stated ? open_socket(stated, false) : -1;
    if (!digits) return error_set(err, errno, "getrandom");
    const char *path = earlier >= 0 ? stated : text_format("%s%s.sock", prefix, digits);
    SCOPED_FD listening = earlier >= 0 ? -1 : open_socket(path, true);
    if (earlier < 0 && listening < 0) return error_set(err, errno, "listen on %s", path);
    settings->exec_socket = path;
    if (earlier >= 0) return true;
    const struct spawn request = {.function = serve,
                                  .argument = (void *)path,
                                  .name = "aasm-exec",
                                  .fds = &(struct spawn_fd){listening, STDIN_FILENO},
                                  .fd_count = 1,
                                  .flags = SPAWN_SETSID};
    struct process process;
    bool started = spawn(&request, &process, err);
    process_forget(&process);
    return started;
}

void exec_listener_stop(const char *path) {
    SCOPED_FD connection = open_socket(path, false);
    if (connection >= 0) send(connection, &(char){STOP_BYTE}, 1, MSG_NOSIGNAL);
    unlink(path);
}
