/* The hooks' side of the monitor: starting it, and waiting for its end. It holds a shared lock on a file for
 * as long as it lives. */
#include "base/fd.h"
#include "base/os/spawn.h"
#include "oci/monitor/monitor.h"
#include "oci/monitor_socket.h"
#include "oci/paths.h"
#include "runner/log.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

enum { AWAIT_SECONDS = 15, MAX_SOCKET_NAME = 32 };

/* The file names the socket, for whoever has to clean up after a monitor that was killed. */
static bool take_lock(struct monitor *monitor, struct error *err) {
    int lock = monitor->lock = open(monitor->lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, LOCK_SH) < 0) return error_set(err, errno, "lock %s", monitor->lock_path);
    if (ftruncate(lock, 0) < 0 || !fd_write_all(lock, monitor->socket_name, strlen(monitor->socket_name)))
        return error_set(err, errno, "write %s", monitor->lock_path);
    return true;
}

static bool open_descriptors(struct monitor *monitor, struct error *err) {
    monitor->container_pidfd = pidfd_of(monitor->container);
    if (monitor->container_pidfd >= 0)
        monitor->socket_name =
            monitor_socket_name(monitor->container, config_root(monitor->view.config, monitor->view.bundle));
    if (!monitor->socket_name)
        return error_set(err, 0, "process %d is not that of a container with " INSIDE_DIRECTORY " mounted",
                         monitor->container);
    if (!take_lock(monitor, err)) return false;
    monitor->listener = monitor_socket_open(monitor->settings, monitor->socket_name, err);
    return monitor->listener >= 0;
}

/* The runtime waits for the hook's output to end, so the monitor gets none of the standard descriptors. */
static bool spawn_monitor(struct monitor *monitor, struct error *err) {
    const struct spawn_fd fds[] = {{monitor->container_pidfd, monitor->container_pidfd},
                                   {monitor->lock, monitor->lock},
                                   {monitor->listener, monitor->listener},
                                   {monitor->report, monitor->report}};
    const struct spawn request = {.function = monitor_serve,
                                  .argument = monitor,
                                  .name = "aasm-monitor",
                                  .fds = fds,
                                  .fd_count = COUNT(fds),
                                  .flags = SPAWN_SETSID};
    struct process process;
    bool started = spawn(&request, &process, err);
    process_forget(&process);
    return started;
}

/* The report is an error, whose text is empty for success. */
static bool spawn_and_await_proxy(struct monitor *monitor, struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return error_set(err, errno, "pipe");
    SCOPED_FD report = ends[0];
    monitor->report = ends[1];
    bool started = spawn_monitor(monitor, err);
    fd_drop(&monitor->report);
    if (!started) return false;
    if (TEMP_FAILURE_RETRY(read(report, err, sizeof *err)) != sizeof *err)
        return error_set(err, 0, "the monitor ended before it was ready");
    return !*err->text;
}

bool monitor_start(struct monitor *monitor, struct error *err) {
    bool has_proxy = monitor->network.mode == NETWORK_PROXIED;
    monitor->container_pidfd = monitor->lock = monitor->listener = monitor->report = -1;
    if (open_descriptors(monitor, err) &&
        (has_proxy ? spawn_and_await_proxy(monitor, err) : spawn_monitor(monitor, err)))
        return true;
    if (!monitor->socket_name) return false;
    fd_drop(&monitor->listener);
    monitor_socket_remove(monitor->settings, monitor->socket_name);
    unlink(monitor->lock_path);
    return false;
}

static void interrupt_only(int signal) { (void)signal; }

static bool await_lock(const struct settings *settings, const char *lock_path, struct error *err) {
    SCOPED_FD lock = open(lock_path, O_RDONLY | O_CLOEXEC);
    if (lock < 0) return errno == ENOENT || error_set(err, errno, "open %s", lock_path);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_only}, NULL);
    alarm(AWAIT_SECONDS);
    if (flock(lock, LOCK_EX) < 0)
        return error_set(err, 0, "the container's monitor has not finished within %d s", AWAIT_SECONDS);
    /* A monitor that exits cleanly removes the file. */
    const char *name = file_text(lock_path, MAX_SOCKET_NAME);
    if (!name) return true;
    if (*name && !name[strspn(name, "0123456789:")]) monitor_socket_remove(settings, name);
    unlink(lock_path);
    return error_set(err, 0, "the container's monitor was killed, so its receipts may be unfinished");
}

void monitor_await(const struct settings *settings, const char *lock_path) {
    struct error err;
    if (!await_lock(settings, lock_path, &err)) log_line("warning: %s", err.text);
}
