#include "backends/common/watchdog.h"

#include "backends/linux/launch/protocol.h"
#include "base/fd.h"
#include "base/os/spawn.h"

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

static enum limit_hit await_limit(const struct time_limits *limits, const struct group *group) {
    uint64_t deadline = microseconds_now() + limits->wall_seconds * MILLION,
             budget = limits->cpu_seconds * MILLION;
    uint64_t processors = budget ? (uint64_t)get_nprocs_conf() : 1;
    for (;;) {
        uint64_t now = microseconds_now(), used = 0,
                 wait = limits->wall_seconds ? deadline - now : UINT64_MAX;
        if (limits->wall_seconds && now >= deadline) return LIMIT_HIT_WALL_CLOCK;
        if (budget && !group_file_number(group->fd, "cpu.stat", "usage_usec", &used))
            return LIMIT_HIT_UNWATCHED;
        if (budget && used >= budget) return LIMIT_HIT_CPU;
        /* Not even every processor at once could use the rest up sooner. */
        uint64_t safe = (budget - used) / processors + SHORTEST_NAP_MICROSECONDS;
        nap(budget && safe < wait ? safe : wait);
    }
}

bool watched_kill(struct watched_tree tree) {
    group_kill(tree.group);
    bool told = tree.no_namespaces && tree.channel >= 0 && shutdown(tree.channel, SHUT_WR) == 0;
    return tree.init >= 0 && pidfd_signal(tree.init, told ? SIGCONT : SIGKILL);
}

struct watch {
    const struct time_limits *limits;
    struct watched_tree tree;
    int verdict;
};

static int watch(void *argument) {
    const struct watch *given = argument;
    const struct watched_tree tree = given->tree;
    const struct message terminate = {.kind = MESSAGE_SIGNAL_ALL, .value = SIGTERM};
    uint8_t limit_hit = (uint8_t)await_limit(given->limits, tree.group);
    /* A supervisor that is stopped may not have noticed that the tree ended in time. */
    if (pidfd_has_exited(tree.init)) limit_hit = LIMIT_HIT_NONE;
    if (write(given->verdict, &limit_hit, 1) == 1 && limit_hit == LIMIT_HIT_WALL_CLOCK &&
        send(tree.channel, &terminate, sizeof terminate, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
        nap((uint64_t)GRACE_SECONDS * MILLION);
    watched_kill(tree);
    return 0;
}

bool watchdog_start(struct watchdog *watchdog, const struct time_limits *limits, struct watched_tree tree,
                    struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return error_set(err, errno, "start the watchdog: pipe");
    SCOPED_FD theirs = ends[1];
    const struct spawn_fd fds[] = {{tree.channel, tree.channel},
                                   {tree.init, tree.init},
                                   {tree.group->fd, tree.group->fd},
                                   {theirs, theirs}};
    watchdog->verdict = ends[0];
    return spawn(&(struct spawn){.function = watch,
                                 .argument = &(struct watch){limits, tree, theirs},
                                 .name = "aasm-watchdog",
                                 .fds = fds,
                                 .fd_count = COUNT(fds),
                                 .flags = SPAWN_SERVICE},
                 &watchdog->process, err);
}

enum limit_hit watchdog_end(struct watchdog *watchdog, enum limit_hit otherwise) {
    uint8_t limit_hit = 0;
    process_kill(&watchdog->process);
    SCOPED_FD verdict = fd_take(&watchdog->verdict);
    return verdict >= 0 && read(verdict, &limit_hit, 1) == 1 ? limit_hit : otherwise;
}
