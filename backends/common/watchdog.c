#include "backends/common/watchdog.h"

#include "base/fd.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/sysinfo.h>
#include <time.h>

enum { MILLION = 1000000, SHORTEST_SLEEP_MICROSECONDS = 10000 };

/* CLOCK_BOOTTIME also counts the time for which the machine is suspended. */
static uint64_t microseconds_now(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * MILLION + (uint64_t)now.tv_nsec / 1000;
}

static void sleep_for(uint64_t microseconds) {
    const struct timespec duration = {(time_t)(microseconds / MILLION),
                                      (long)(microseconds % MILLION * 1000)};
    clock_nanosleep(CLOCK_BOOTTIME, 0, &duration, NULL);
}

static enum limit_hit await_limit(const struct watchdog *watchdog, const struct group *group) {
    uint64_t deadline = watchdog->deadline, budget = watchdog->cpu_budget;
    uint64_t processors = budget ? (uint64_t)get_nprocs_conf() : 1;
    for (;;) {
        uint64_t now = microseconds_now(), used = 0, wait = deadline ? deadline - now : UINT64_MAX;
        if (deadline && now >= deadline) return LIMIT_HIT_WALL_CLOCK;
        if (budget && !group_file_number(group->fd, "cpu.stat", "usage_usec", &used))
            return LIMIT_HIT_UNWATCHED;
        if (budget && used >= budget) return LIMIT_HIT_CPU;
        /* Not even every processor at once could use the rest up sooner. */
        uint64_t safe = (budget - used) / processors + SHORTEST_SLEEP_MICROSECONDS;
        sleep_for(budget && safe < wait ? safe : wait);
    }
}

void sandbox_kill(struct sandbox *sandbox, const struct group *group) {
    group_kill(group);
    sandbox->backend->kill(sandbox);
}

struct watched {
    const struct watchdog *watchdog;
    struct sandbox *sandbox;
    const struct group *group;
    int report;
};

static int watch(void *argument) {
    const struct watched *watched = argument;
    struct sandbox *sandbox = watched->sandbox;
    uint8_t hit = (uint8_t)await_limit(watched->watchdog, watched->group);
    /* A supervisor that is stopped may not have noticed that the sandbox ended in time. */
    if (pidfd_has_exited(sandbox->exited)) hit = LIMIT_HIT_NONE;
    if (write(watched->report, &hit, 1) == 1 && hit == LIMIT_HIT_WALL_CLOCK) {
        sandbox->backend->signal(sandbox, SIGTERM, SIGNAL_ALL);
        sleep_for((uint64_t)GRACE_SECONDS * MILLION);
    }
    sandbox_kill(sandbox, watched->group);
    return 0;
}

struct watchdog watchdog_prepare(const struct time_limits *limits) {
    return (struct watchdog){
        .deadline = limits->wall_seconds ? microseconds_now() + limits->wall_seconds * MILLION : 0,
        .cpu_budget = limits->cpu_seconds * MILLION,
        .report = -1};
}

bool watchdog_start(struct watchdog *watchdog, struct sandbox *sandbox, const struct group *group,
                    struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return error_set(err, errno, "start the watchdog: pipe");
    SCOPED_FD theirs = ends[1];
    watchdog->report = ends[0];
    const struct spawn_fd fds[] = {{sandbox->exited, sandbox->exited},
                                   {sandbox->control, sandbox->control},
                                   {group->fd, group->fd},
                                   {theirs, theirs}};
    const struct spawn request = {.function = watch,
                                  .argument = &(struct watched){watchdog, sandbox, group, theirs},
                                  .name = "aasm-watchdog",
                                  .fds = fds,
                                  .fd_count = COUNT(fds),
                                  .flags = SPAWN_SERVICE | SPAWN_BLOCK_SIGNALS};
    return spawn(&request, &watchdog->process, err);
}

enum limit_hit watchdog_end(struct watchdog *watchdog, enum limit_hit otherwise) {
    uint8_t hit = 0;
    process_kill(&watchdog->process);
    SCOPED_FD report = fd_take(&watchdog->report);
    return report >= 0 && read(report, &hit, 1) == 1 ? hit : otherwise;
}
