#include "backends/watchdog.h"

#include "backends/launch/protocol.h"
#include "base/fd.h"
#include "base/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <time.h>

enum { MILLION = 1000000, SHORTEST_NAP_MICROSECONDS = 10000 };

/* It counts the time for which the machine is suspended. */
static uint64_t microseconds_now(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * MILLION + (uint64_t)now.tv_nsec / 1000;
}

static void nap(uint64_t microseconds) {
    clock_nanosleep(
        CLOCK_BOOTTIME, 0,
        &(struct timespec){(time_t)(microseconds / MILLION), (long)(microseconds % MILLION * 1000)}, NULL);
}

static enum overrun await_overrun(const struct time_limits *limits, const struct group *group) {
    uint64_t deadline = microseconds_now() + limits->wall_seconds * MILLION,
             budget = limits->cpu_seconds * MILLION;
    uint64_t processors = budget ? (uint64_t)get_nprocs_conf() : 1;
    for (;;) {
        uint64_t now = microseconds_now(), used = 0,
                 wait = limits->wall_seconds ? deadline - now : UINT64_MAX;
        if (limits->wall_seconds && now >= deadline) return OVERRUN_WALL_CLOCK;
        if (budget && !group_file_number(group->fd, "cpu.stat", "usage_usec", &used))
            return OVERRUN_UNWATCHED;
        if (budget && used >= budget) return OVERRUN_CPU;
        /* Not even every processor at once could use the rest up sooner. */
        uint64_t safe = (budget - used) / processors + SHORTEST_NAP_MICROSECONDS;
        nap(budget && safe < wait ? safe : wait);
    }
}

bool watched_kill(struct watched_tree tree) {
    group_kill(tree.group);
    bool told = tree.in_place && tree.channel >= 0 && shutdown(tree.channel, SHUT_WR) == 0;
    return tree.init >= 0 &&
           syscall(SYS_pidfd_send_signal, tree.init, told ? SIGCONT : SIGKILL, NULL, 0) == 0;
}

static _Noreturn void watch(const struct time_limits *limits, struct watched_tree tree, int verdict,
                            pid_t supervisor) {
    const struct message terminate = {.kind = MESSAGE_END_TREE, .value = SIGTERM};
    const int needed[] = {tree.channel, tree.init, tree.group->fd, verdict};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != supervisor || setsid() < 0 ||
        !fd_close_others(0, needed, COUNT(needed)))
        _exit(STATUS_REFUSED);
    prctl(PR_SET_NAME, "aasm-watchdog", 0, 0, 0);
    uint8_t overrun = (uint8_t)await_overrun(limits, tree.group);
    /* A supervisor that is stopped may not have noticed that the tree ended in time. */
    if (poll(&(struct pollfd){tree.init, POLLIN, 0}, 1, 0) > 0) overrun = OVERRUN_NONE;
    if (write(verdict, &overrun, 1) == 1 && overrun == OVERRUN_WALL_CLOCK &&
        send(tree.channel, &terminate, sizeof terminate, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
        nap((uint64_t)GRACE_SECONDS * MILLION);
    watched_kill(tree);
    _exit(0);
}

bool watchdog_start(struct watchdog *watchdog, const struct time_limits *limits, struct watched_tree tree,
                    struct error *err) {
    int ends[2];
    pid_t supervisor = getpid();
    if (pipe2(ends, O_CLOEXEC) < 0) return error_set(err, errno, "start the watchdog: pipe");
    SCOPED_FD theirs = ends[1];
    pid_t pid = fork();
    if (!pid) watch(limits, tree, theirs, supervisor);
    *watchdog = (struct watchdog){pid > 0 ? pid : 0, ends[0]};
    return pid > 0 || error_set(err, errno, "start the watchdog");
}

enum overrun watchdog_end(struct watchdog *watchdog, enum overrun otherwise) {
    uint8_t overrun = 0;
    spawn_end(&watchdog->pid);
    SCOPED_FD verdict = fd_take(&watchdog->verdict);
    return verdict >= 0 && read(verdict, &overrun, 1) == 1 ? overrun : otherwise;
}
