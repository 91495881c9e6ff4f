/* The monitor's process: it starts the proxy, and accepts supervisors until the container has exited. */
#include "base/fd.h"
#include "base/os/proc.h"
#include "oci/monitor/container_state.h"
#include "oci/monitor/monitor.h"
#include "oci/monitor_socket.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

enum { ACCEPT_PAUSE_MILLISECONDS = 100 };

static bool start_proxy(struct monitor *monitor, struct error *err) {
    if (!proxy_client_begin(&monitor->proxy, &monitor->network, err)) return false;
    return !network_intercepts_any(&monitor->network) ||
           proxy_client_authority(&monitor->proxy, &monitor->setup.secrets.authority, err);
}

static void on_netns_exit(void *owner) {
    struct monitor *monitor = owner;
    loop_cancel(&monitor->netns_source);
    process_wait(&monitor->proxy.setup, NULL);
}

/* If it fails, the proxy has ended too. */
static bool attach_veth(struct monitor *monitor) {
    struct error err;
    SCOPED_FD network = open(text_format("/proc/%d/ns/net", monitor->container), O_RDONLY | O_CLOEXEC);
    if (network < 0 || !proxy_client_attach(&monitor->proxy, &monitor->network, network, true, &err)) {
        proxy_client_end(&monitor->proxy);
        return false;
    }
    loop_when_readable(monitor->loop, &monitor->netns_source, monitor->proxy.setup.pidfd, on_netns_exit,
                       monitor);
    return true;
}

/* Only once the container has started, since an engine may give it a network after createRuntime. Where a
 * veth would not be the only network interface, or cannot be made, each supervisor mediates its program's
 * sockets. This waits for the proxy, but no supervisor is running yet. */
static void connect_network(struct monitor *monitor) {
    ARENA_USE(NULL);
    struct guest_setup *setup = &monitor->setup;
    struct error err;
    if (monitor->network.mode != NETWORK_PROXIED) return;
    bool isolated = monitor->own_network && container_state_interfaces(monitor->container) == 0;
    setup->egress_mode = isolated && attach_veth(monitor) ? EGRESS_TRANSPARENT : EGRESS_MEDIATED;
    if (setup->egress_mode == EGRESS_TRANSPARENT) return;
    bool has_proxy = !isolated || start_proxy(monitor, &err);
    setup->has_fd_channel = has_proxy && proxy_client_open_fd_channel(&monitor->proxy, &err);
    if (!setup->has_fd_channel) setup->problem = text_format("the proxy cannot start (%s)", err.text);
}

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
        connect_network(monitor);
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
    loop_cancel(&monitor->netns_source);
    fd_drop(&monitor->listener);
    monitor_socket_remove(monitor->settings, monitor->socket_name);
    process_kill(&monitor->proxy.proxy);
    process_kill(&monitor->proxy.setup);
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
    return monitor->network.mode != NETWORK_PROXIED || start_proxy(monitor, err);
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
