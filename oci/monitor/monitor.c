#include "oci/monitor/monitor.h"

#include "base/fd.h"
#include "base/os/descendants.h"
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

static bool begin_proxy(struct keeper *keeper, struct error *err) {
    return gateway_begin(&keeper->gateway, &keeper->network, err) &&
           (!keeper->network.bindings.count ||
            gateway_authority(&keeper->gateway, &keeper->briefing.secrets.authority, err));
}

static bool attach_veth(struct keeper *keeper) {
    struct error err;
    SCOPED_FD network = open(text_format("/proc/%d/ns/net", keeper->container), O_RDONLY | O_CLOEXEC);
    if (network >= 0 && gateway_attach(&keeper->gateway, &keeper->network, network, true, &err)) return true;
    gateway_end(&keeper->gateway);
    return false;
}

/* Only once the container has started, since an engine may give it a network after createRuntime. Where a
 * veth would not be the only way out, or cannot be made, each supervisor connects its tree's sockets. */
static void connect_network(struct keeper *keeper) {
    struct briefing *briefing = &keeper->briefing;
    struct error err;
    if (keeper->network.mode != NETWORK_PROXIED) return;
    bool isolated = keeper->own_network && survey_interfaces(keeper->container) == 0;
    briefing->way_out = isolated && attach_veth(keeper) ? WAY_TRANSPARENT : WAY_MEDIATED;
    if (briefing->way_out == WAY_TRANSPARENT) return;
    briefing->has_hatch =
        (!isolated || begin_proxy(keeper, &err)) && gateway_open_hatch(&keeper->gateway, &err);
    if (!briefing->has_hatch) briefing->problem = text_format("the proxy cannot start (%s)", err.text);
}

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A confined process must not pass for a supervisor. None exists before the first has called, and each then
 * has more filters. */
static bool is_supervisor(struct keeper *keeper, pid_t peer) {
    char path[64], ours[64];
    long filters = process_figure(peer, "status", "Seccomp_filters:", 10);
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", peer);
    snprintf(ours, sizeof ours, "/proc/%d/ns/mnt", keeper->container);
    if (filters < 0 || !is_same_file(path, ours)) return false;
    snprintf(path, sizeof path, "/proc/%d/exe", peer);
    if (!is_same_file(path, "/proc/self/exe")) return false;
    if (keeper->filters < 0) connect_network(keeper);
    if (keeper->filters < 0) keeper->filters = filters;
    return filters <= keeper->filters;
}

/* Each exec has a process of its own, so that what it allocates is given back. */
static _Noreturn void serve_exec(struct keeper *keeper, int connection) {
    if (keeper_brief(keeper, connection, false)) {
        struct intake intake = intake_begin(keeper, connection);
        intake_finish(keeper, &intake);
    }
    _exit(0);
}

static void admit(struct keeper *keeper, int listener, struct intake *entrypoint) {
    struct ucred peer = {0};
    SCOPED_FD connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0) usleep(PAUSE_MICROSECONDS);
    if (connection < 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        !is_supervisor(keeper, peer.pid))
        return;
    if (peer.pid == keeper->container) {
        if (entrypoint->connection < 0 && keeper_brief(keeper, connection, true))
            *entrypoint = intake_begin(keeper, fd_take(&connection));
    } else if (fork() == 0) {
        close(listener);
        fd_drop(&entrypoint->connection);
        fd_drop(&keeper->gateway.channel);
        serve_exec(keeper, connection);
    }
}

static void serve(struct keeper *keeper, int listener, int container) {
    enum { CONTAINER, LISTENER, ENTRYPOINT };
    struct intake entrypoint = {.connection = -1};
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        struct pollfd sources[] = {
            {container, POLLIN, 0}, {listener, POLLIN, 0}, {entrypoint.connection, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) < 0 || sources[CONTAINER].revents) break;
        if (sources[ENTRYPOINT].revents) intake_step(keeper, &entrypoint);
        if (sources[LISTENER].revents) admit(keeper, listener, &entrypoint);
    }
    intake_finish(keeper, &entrypoint);
}

static int take_lock(const struct keeper *keeper, struct error *err) {
    SCOPED_FD lock = open(keeper->lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool held = lock >= 0 && flock(lock, LOCK_SH) == 0 && ftruncate(lock, 0) == 0 &&
                fd_write_all(lock, keeper->socket_name, strlen(keeper->socket_name));
    return held || error_set(err, errno, "lock %s", keeper->lock_path) ? fd_take(&lock) : -1;
}

/* What the keeper takes over from whoever starts it. `report` is for why the proxy did not start. */
struct station {
    int container, lock, listener, report;
};

/* `root` is as for doorbell_name. */
static bool open_station(struct keeper *keeper, const char *root, struct station *out, struct error *err) {
    out->container = (int)syscall(SYS_pidfd_open, keeper->container, 0);
    keeper->socket_name = out->container >= 0 ? doorbell_name(keeper->container, root) : NULL;
    if (!keeper->socket_name)
        return error_set(err, 0, "process %d is not that of a container with " INSIDE_DIRECTORY " mounted",
                         keeper->container);
    return (out->lock = take_lock(keeper, err)) >= 0 &&
           (out->listener = doorbell_open(keeper->settings, keeper->socket_name, err)) >= 0;
}

static void close_doorbell(const struct keeper *keeper, struct station *station) {
    if (station->listener < 0) return;
    fd_drop(&station->listener);
    doorbell_remove(keeper->settings, keeper->socket_name);
}

/* The runtime waits for the hook's output to end, so none of it is kept open. */
static bool detach(const struct station *station, struct error *err) {
    const int needed[] = {station->container, station->lock, station->listener, station->report};
    prctl(PR_SET_NAME, "aasm-keeper", 0, 0, 0);
    signal(SIGPIPE, SIG_IGN);
    return (setsid() >= 0 && chdir("/") == 0 && fd_close_others(0, needed, COUNT(needed)) &&
            fd_fill_standard()) ||
           error_set(err, errno, "detach");
}

static _Noreturn void live(struct keeper *keeper, struct station *station) {
    struct error err = {0};
    bool ready =
        detach(station, &err) && (keeper->network.mode != NETWORK_PROXIED || begin_proxy(keeper, &err));
    if (ready) *err.text = '\0';
    if (!ready && station->report < 0) say("error: the container's keeper cannot start: %s", err.text);
    bool reported = station->report < 0 || fd_write_all(station->report, &err, sizeof err);
    fd_drop(&station->report);
    /* Only now, while the runtime goes on. */
    exposure_find(&keeper->view, keeper->settings, &keeper->briefing);
    if (ready && reported) serve(keeper, station->listener, station->container);
    close_doorbell(keeper, station);
    process_kill(&keeper->gateway.proxy);
    process_kill(&keeper->gateway.setup);
    while (wait(NULL) > 0) continue;
    if (station->lock >= 0) unlink(keeper->lock_path);
    _exit(0);
}

/* Only a proxy has to be waited for. */
static bool fork_keeper(struct keeper *keeper, struct station *station, int *report, struct error *err) {
    int ends[2] = {-1, -1};
    if (keeper->network.mode == NETWORK_PROXIED && pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "pipe");
    *report = ends[0];
    SCOPED_FD theirs = station->report = ends[1];
    pid_t child = fork();
    if (!child) live(keeper, station);
    return child > 0 || error_set(err, errno, "fork");
}

bool keeper_start(struct keeper *keeper, struct error *err) {
    struct station station = {-1, -1, -1, -1};
    SCOPED_FD report = -1;
    if (!open_station(keeper, config_root(keeper->view.config, keeper->view.bundle), &station, err) ||
        !fork_keeper(keeper, &station, &report, err)) {
        close_doorbell(keeper, &station);
        if (keeper->socket_name) unlink(keeper->lock_path);
        return false;
    }
    fd_drop(&station.listener);
    if (report < 0 || (TEMP_FAILURE_RETRY(read(report, err, sizeof *err)) == sizeof *err
                           ? !*err->text
                           : error_set(err, 0, "the keeper ended before it was ready")))
        return true;
    /* The keeper has left it, if our copy of the listener still answered. */
    if (keeper->socket_name) doorbell_remove(keeper->settings, keeper->socket_name);
    return false;
}

static void on_alarm(int signal) { (void)signal; }

static void set_deadline(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    alarm(AWAIT_SECONDS);
}

static bool overdue(struct error *err) {
    return error_set(err, 0, "the container's keeper has not finished within %d s", AWAIT_SECONDS);
}

static bool await_lock(const struct settings *settings, const char *lock_path, struct error *err) {
    SCOPED_FD lock = open(lock_path, O_RDONLY | O_CLOEXEC);
    if (lock < 0) return errno == ENOENT || error_set(err, errno, "open %s", lock_path);
    set_deadline();
    if (flock(lock, LOCK_EX) < 0) return overdue(err);
    const char *name = file_text(lock_path, 32);
    if (!name) return true;
    if (*name && !name[strspn(name, "0123456789:")]) doorbell_remove(settings, name);
    unlink(lock_path);
    return error_set(err, 0, "the container's keeper was killed, so a receipt may be missing");
}

void keeper_await(const struct settings *settings, const char *lock_path) {
    struct error err;
    if (!await_lock(settings, lock_path, &err)) say("warning: %s", err.text);
}
