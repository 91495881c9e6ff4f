#include "oci/monitor/monitor.h"

#include "base/fd.h"
#include "base/os/descendants.h"
#include "base/os/proc.h"
#include "oci/monitor/container_state.h"
#include "oci/monitor_socket.h"
#include "oci/paths.h"
#include "runner/log.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { AWAIT_SECONDS = 15, PAUSE_MICROSECONDS = 100000 };

static bool begin_proxy(struct monitor *monitor, struct error *err) {
    return proxy_client_begin(&monitor->proxy, &monitor->network, err) &&
           (!monitor->network.bindings.count ||
            proxy_client_authority(&monitor->proxy, &monitor->setup.secrets.authority, err));
}

static bool attach_veth(struct monitor *monitor) {
    struct error err;
    SCOPED_FD network = open(text_format("/proc/%d/ns/net", monitor->container), O_RDONLY | O_CLOEXEC);
    if (network >= 0 && proxy_client_attach(&monitor->proxy, &monitor->network, network, true, &err))
        return true;
    proxy_client_end(&monitor->proxy);
    return false;
}

/* Only once the container has started, since an engine may give it a network after createRuntime. Where a
 * veth would not be the only way out, or cannot be made, each supervisor connects its tree's sockets. */
static void connect_network(struct monitor *monitor) {
    struct guest_setup *setup = &monitor->setup;
    struct error err;
    if (monitor->network.mode != NETWORK_PROXIED) return;
    bool isolated = monitor->own_network && container_state_interfaces(monitor->container) == 0;
    setup->egress_mode = isolated && attach_veth(monitor) ? EGRESS_TRANSPARENT : EGRESS_MEDIATED;
    if (setup->egress_mode == EGRESS_TRANSPARENT) return;
    setup->has_fd_channel =
        (!isolated || begin_proxy(monitor, &err)) && proxy_client_open_fd_channel(&monitor->proxy, &err);
    if (!setup->has_fd_channel) setup->problem = text_format("the proxy cannot start (%s)", err.text);
}

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A confined process must not pass for a supervisor. None exists before the first has called, and each then
 * has more filters. */
static bool is_supervisor(struct monitor *monitor, pid_t peer) {
    char path[64], ours[64];
    long filters = proc_field(peer, "status", "Seccomp_filters:", 10);
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", peer);
    snprintf(ours, sizeof ours, "/proc/%d/ns/mnt", monitor->container);
    if (filters < 0 || !is_same_file(path, ours)) return false;
    snprintf(path, sizeof path, "/proc/%d/exe", peer);
    if (!is_same_file(path, "/proc/self/exe")) return false;
    if (monitor->filters < 0) connect_network(monitor);
    if (monitor->filters < 0) monitor->filters = filters;
    return filters <= monitor->filters;
}

/* Each exec has a process of its own, so that what it allocates is given back. */
static _Noreturn void serve_exec(struct monitor *monitor, int connection) {
    if (session_send_setup(monitor, connection, false)) {
        struct receipt_reader reader = receipt_reader_begin(monitor, connection);
        receipt_reader_finish(monitor, &reader);
    }
    _exit(0);
}

static void admit(struct monitor *monitor, int listener, struct receipt_reader *entrypoint) {
    struct ucred peer = {0};
    SCOPED_FD connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0) usleep(PAUSE_MICROSECONDS);
    if (connection < 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        !is_supervisor(monitor, peer.pid))
        return;
    if (peer.pid == monitor->container) {
        if (entrypoint->connection < 0 && session_send_setup(monitor, connection, true))
            *entrypoint = receipt_reader_begin(monitor, fd_take(&connection));
    } else if (fork() == 0) {
        close(listener);
        fd_drop(&entrypoint->connection);
        fd_drop(&monitor->proxy.channel);
        serve_exec(monitor, connection);
    }
}

static void serve(struct monitor *monitor, int listener, int container) {
    enum { CONTAINER, LISTENER, ENTRYPOINT };
    struct receipt_reader entrypoint = {.connection = -1};
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        struct pollfd sources[] = {
            {container, POLLIN, 0}, {listener, POLLIN, 0}, {entrypoint.connection, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) < 0 || sources[CONTAINER].revents) break;
        if (sources[ENTRYPOINT].revents) receipt_reader_step(monitor, &entrypoint);
        if (sources[LISTENER].revents) admit(monitor, listener, &entrypoint);
    }
    receipt_reader_finish(monitor, &entrypoint);
}

static int take_lock(const struct monitor *monitor, struct error *err) {
    SCOPED_FD lock = open(monitor->lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool held = lock >= 0 && flock(lock, LOCK_SH) == 0 && ftruncate(lock, 0) == 0 &&
                fd_write_all(lock, monitor->socket_name, strlen(monitor->socket_name));
    return held || error_set(err, errno, "lock %s", monitor->lock_path) ? fd_take(&lock) : -1;
}

/* What the monitor takes over from whoever starts it. `report` is for why the proxy did not start. */
struct monitor_fds {
    int container, lock, listener, report;
};

/* `root` is as for monitor_socket_name. */
static bool open_fds(struct monitor *monitor, const char *root, struct monitor_fds *out, struct error *err) {
    out->container = (int)syscall(SYS_pidfd_open, monitor->container, 0);
    monitor->socket_name = out->container >= 0 ? monitor_socket_name(monitor->container, root) : NULL;
    if (!monitor->socket_name)
        return error_set(err, 0, "process %d is not that of a container with " INSIDE_DIRECTORY " mounted",
                         monitor->container);
    return (out->lock = take_lock(monitor, err)) >= 0 &&
           (out->listener = monitor_socket_open(monitor->settings, monitor->socket_name, err)) >= 0;
}

static void close_socket(const struct monitor *monitor, struct monitor_fds *fds) {
    if (fds->listener < 0) return;
    fd_drop(&fds->listener);
    monitor_socket_remove(monitor->settings, monitor->socket_name);
}

/* The runtime waits for the hook's output to end, so none of it is kept open. */
static bool detach(const struct monitor_fds *fds, struct error *err) {
    const int needed[] = {fds->container, fds->lock, fds->listener, fds->report};
    prctl(PR_SET_NAME, "aasm-monitor", 0, 0, 0);
    signal(SIGPIPE, SIG_IGN);
    return (setsid() >= 0 && chdir("/") == 0 && fd_close_others(0, needed, COUNT(needed)) &&
            fd_fill_standard()) ||
           error_set(err, errno, "detach");
}

static _Noreturn void live(struct monitor *monitor, struct monitor_fds *fds) {
    struct error err = {0};
    bool ready =
        detach(fds, &err) && (monitor->network.mode != NETWORK_PROXIED || begin_proxy(monitor, &err));
    if (ready) *err.text = '\0';
    if (!ready && fds->report < 0) log_line("error: the container's monitor cannot start: %s", err.text);
    bool reported = fds->report < 0 || fd_write_all(fds->report, &err, sizeof err);
    fd_drop(&fds->report);
    /* Only now, while the runtime goes on. */
    masked_paths_find(&monitor->view, monitor->settings, &monitor->setup);
    if (ready && reported) serve(monitor, fds->listener, fds->container);
    close_socket(monitor, fds);
    process_kill(&monitor->proxy.proxy);
    process_kill(&monitor->proxy.setup);
    while (wait(NULL) > 0) continue;
    if (fds->lock >= 0) unlink(monitor->lock_path);
    _exit(0);
}

/* Only a proxy has to be waited for. */
static bool fork_monitor(struct monitor *monitor, struct monitor_fds *fds, int *report, struct error *err) {
    int ends[2] = {-1, -1};
    if (monitor->network.mode == NETWORK_PROXIED && pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "pipe");
    *report = ends[0];
    SCOPED_FD theirs = fds->report = ends[1];
    pid_t child = fork();
    if (!child) live(monitor, fds);
    return child > 0 || error_set(err, errno, "fork");
}

bool monitor_start(struct monitor *monitor, struct error *err) {
    struct monitor_fds fds = {-1, -1, -1, -1};
    SCOPED_FD report = -1;
    if (!open_fds(monitor, config_root(monitor->view.config, monitor->view.bundle), &fds, err) ||
        !fork_monitor(monitor, &fds, &report, err)) {
        close_socket(monitor, &fds);
        if (monitor->socket_name) unlink(monitor->lock_path);
        return false;
    }
    fd_drop(&fds.listener);
    if (report < 0 || (TEMP_FAILURE_RETRY(read(report, err, sizeof *err)) == sizeof *err
                           ? !*err->text
                           : error_set(err, 0, "the monitor ended before it was ready")))
        return true;
    /* The monitor has left it, if our copy of the listener still answered. */
    if (monitor->socket_name) monitor_socket_remove(monitor->settings, monitor->socket_name);
    return false;
}

static void on_alarm(int signal) { (void)signal; }

static void set_deadline(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    alarm(AWAIT_SECONDS);
}

static bool overdue(struct error *err) {
    return error_set(err, 0, "the container's monitor has not finished within %d s", AWAIT_SECONDS);
}

static bool await_lock(const struct settings *settings, const char *lock_path, struct error *err) {
    SCOPED_FD lock = open(lock_path, O_RDONLY | O_CLOEXEC);
    if (lock < 0) return errno == ENOENT || error_set(err, errno, "open %s", lock_path);
    set_deadline();
    if (flock(lock, LOCK_EX) < 0) return overdue(err);
    const char *name = file_text(lock_path, 32);
    if (!name) return true;
    if (*name && !name[strspn(name, "0123456789:")]) monitor_socket_remove(settings, name);
    unlink(lock_path);
    return error_set(err, 0, "the container's monitor was killed, so a receipt may be missing");
}

void monitor_await(const struct settings *settings, const char *lock_path) {
    struct error err;
    if (!await_lock(settings, lock_path, &err)) log_line("warning: %s", err.text);
}
