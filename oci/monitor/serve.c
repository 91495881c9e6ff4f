/* The monitor's process: it starts the proxy, and accepts supervisors until the container has exited. */
#include "base/fd.h"
#include "base/os/proc.h"
#include "oci/monitor/network.h"
#include "oci/monitor_socket.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

enum { ACCEPT_PAUSE_MILLISECONDS = 100 };

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool runs_our_program_in_container(const struct monitor *monitor, pid_t peer) {
    return is_same_file(text_format("/proc/%d/ns/mnt", peer),
                        text_format("/proc/%d/ns/mnt", monitor->container)) &&
           is_same_file(text_format("/proc/%d/exe", peer), "/proc/self/exe");
}

/* A confined process must not pass for a supervisor. None exists before the first supervisor has connected,
 * and each has more seccomp filters than that one. */
static void admit(struct monitor *monitor, int connection) {
    struct ucred peer = {0};
    SCOPED_FD owned = connection;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0) return;
    long filters = proc_field(peer.pid, "status", "Seccomp_filters:", 10);
    if (filters < 0 || !runs_our_program_in_container(monitor, peer.pid)) return;
    if (monitor->filters < 0) {
        monitor->filters = filters;
        monitor_network_connect(monitor);
    }
    bool entrypoint = peer.pid == monitor->container;
    if (filters > monitor->filters || (entrypoint && monitor->has_entrypoint)) return;
    monitor->has_entrypoint |= entrypoint;
    session_start(monitor, fd_take(&owned), entrypoint);
}

static void listen_again(void *owner);

static void on_connection(void *owner) {
    struct monitor *monitor = owner;
    int connection = accept4(monitor->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection >= 0)
        admit(monitor, connection);
    else
        loop_after(monitor->loop, &monitor->listener_source, ACCEPT_PAUSE_MILLISECONDS, listen_again,
                   monitor);
}

static void listen_again(void *owner) {
    struct monitor *monitor = owner;
    loop_when_readable(monitor->loop, &monitor->listener_source, monitor->listener, on_connection, monitor);
}

void monitor_check_done(struct monitor *monitor) {
    monitor->done = monitor->listener < 0 && !monitor->sessions;
}

static void shut_down(void *owner) {
    struct monitor *monitor = owner;
    if (monitor->listener < 0) return;
    loop_cancel(&monitor->container_source);
    loop_cancel(&monitor->listener_source);
    fd_drop(&monitor->listener);
    monitor_socket_remove(monitor->settings, monitor->socket_name);
    monitor_network_end(monitor);
    monitor_check_done(monitor);
}

static bool prepare(struct monitor *monitor, struct error *err) {
    struct rlimit files;
    signal(SIGPIPE, SIG_IGN);
    /* Each exec takes a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (chdir("/") < 0 || !fd_fill_standard()) return error_set(err, errno, "detach");
    if (!(monitor->loop = loop_create(err))) return false;
    return monitor_network_prepare(monitor, err);
}

static bool report(struct monitor *monitor, const struct error *err) {
    SCOPED_FD pipe = fd_take(&monitor->report);
    return pipe < 0 || fd_write_all(pipe, err, sizeof *err);
}

static bool serve(struct monitor *monitor) {
    struct error err = {0};
    bool ready = prepare(monitor, &err);
    if (!report(monitor, ready ? &(struct error){0} : &err) || !ready) return false;
    /* After the report, so that the runtime goes on meanwhile. */
    masked_paths_find(&monitor->view, monitor->settings, &monitor->setup);
    listen_again(monitor);
    loop_when_readable(monitor->loop, &monitor->container_source, monitor->container_pidfd, shut_down,
                       monitor);
    return loop_run(monitor->loop, &monitor->done, &err);
}

int monitor_serve(void *argument) {
    struct monitor *monitor = argument;
    bool served = serve(monitor);
    shut_down(monitor);
    /* If a receipt may be unfinished, the file stays, and poststop says so. */
    if (!monitor->sessions) unlink(monitor->lock_path);
    return served ? 0 : STATUS_REFUSED;
}
