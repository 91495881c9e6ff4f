#include "backends/common/watchdog.h"

#include "base/fd.h"
#include "base/os/boot_timer.h"
#include "policy/leases/lapse.h"

#include <fcntl.h>
#include <poll.h>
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

struct watched {
    const struct watchdog *watchdog;
    struct sandbox *sandbox;
    const struct group *group;
    int report, timer;
    uint64_t deadline; /* 0 is none */
};

/* Waits until `time`, or with 0 for ever. Returns how often the timer of the lapse has expired meanwhile. */
static uint64_t sleep_until(const struct watched *watched, uint64_t time) {
    struct pollfd timers[] = {{watched->timer, POLLIN, 0}, {watched->watchdog->lapse, POLLIN, 0}};
    boot_timer_set(watched->timer, time, 0);
    poll(timers, COUNT(timers), -1);
    return boot_timer_take(watched->watchdog->lapse);
}

/* `*has_grace` is whether there is time for a SIGTERM. */
static enum limit_hit await_limit(const struct watched *watched, bool *has_grace) {
    uint64_t deadline = watched->deadline, budget = watched->watchdog->cpu_budget;
    uint64_t processors = budget ? (uint64_t)get_nprocs_conf() : 1;
    for (;;) {
        uint64_t now = microseconds_now(), used = 0;
        *has_grace = deadline && now >= deadline;
        if (*has_grace) return LIMIT_HIT_WALL_CLOCK;
        if (budget && !group_file_number(watched->group->fd, "cpu.stat", "usage_usec", &used))
            return LIMIT_HIT_UNWATCHED;
        if (budget && used >= budget) return LIMIT_HIT_CPU;
        /* Not even every processor at once could use the rest up sooner. */
        uint64_t safe = now + (budget - used) / processors + SHORTEST_SLEEP_MICROSECONDS;
        uint64_t expiries = sleep_until(watched, budget && (!deadline || safe < deadline) ? safe : deadline);
        *has_grace = expiries == 1;
        if (expiries) return LIMIT_HIT_LAPSE;
    }
}

void sandbox_kill(struct sandbox *sandbox, const struct group *group) {
    group_kill(group);
    sandbox->backend->kill(sandbox);
}

static int watch(void *argument) {
    const struct watched *watched = argument;
    struct sandbox *sandbox = watched->sandbox;
    bool has_grace = false;
    uint8_t hit = (uint8_t)await_limit(watched, &has_grace);
    /* A supervisor that is stopped may not have noticed that the sandbox ended in time. */
    if (pidfd_has_exited(sandbox->exited)) hit = LIMIT_HIT_NONE;
    if (write(watched->report, &hit, 1) == 1 && hit != LIMIT_HIT_NONE && has_grace) {
        sandbox->backend->signal(sandbox, SIGTERM, SIGNAL_ALL);
        sleep_until(watched, microseconds_now() + (uint64_t)GRACE_SECONDS * MILLION);
    }
    sandbox_kill(sandbox, watched->group);
    return 0;
}

struct watchdog watchdog_prepare(const struct time_limits *limits) {
    return (struct watchdog){.wall_budget = limits->wall_seconds * MILLION,
                             .cpu_budget = limits->cpu_seconds * MILLION,
                             .report = -1,
                             .leases = limits->leases,
                             .lapse = -1};
}

/* Nothing may run after the lapse, so the grace comes out of the lease's time: a tenth of it at most. */
void watchdog_follow_leases(struct watchdog *watchdog) {
    const struct leased_domain *first = watchdog->leases ? lapse_ending_run(watchdog->leases) : NULL;
    const struct lease *ending = first ? first->shortest : NULL;
    if (ending == watchdog->ending || watchdog->lapse < 0) return;
    uint64_t grace = ending ? (uint64_t)ending->ttl_seconds * MILLION / 10 : 0;
    if (grace > (uint64_t)GRACE_SECONDS * MILLION) grace = (uint64_t)GRACE_SECONDS * MILLION;
    watchdog->ending = ending;
    boot_timer_set(watchdog->lapse, ending ? (uint64_t)first->expires * 1000 - grace : 0, grace);
}

bool watchdog_start(struct watchdog *watchdog, struct sandbox *sandbox, const struct group *group,
                    struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return error_set(err, errno, "start the watchdog: pipe");
    SCOPED_FD theirs = ends[1];
    watchdog->report = ends[0];
    SCOPED_FD timer = boot_timer_create();
    if (timer < 0 || (watchdog->lapse = boot_timer_create()) < 0)
        return error_set(err, errno, "start the watchdog: timerfd_create");
    watchdog_follow_leases(watchdog);
    const struct spawn_fd fds[] = {{sandbox->exited, sandbox->exited},
                                   {sandbox->control, sandbox->control},
                                   {group->fd, group->fd},
                                   {theirs, theirs},
                                   {timer, timer},
                                   {watchdog->lapse, watchdog->lapse}};
    const uint64_t deadline = watchdog->wall_budget ? microseconds_now() + watchdog->wall_budget : 0;
    struct watched watched = {watchdog, sandbox, group, theirs, timer, deadline};
    const struct spawn request = {.function = watch,
                                  .argument = &watched,
                                  .name = "aasm-watchdog",
                                  .fds = fds,
                                  .fd_count = COUNT(fds),
                                  .flags = SPAWN_SERVICE | SPAWN_BLOCK_SIGNALS};
    return spawn(&request, &watchdog->process, err);
}

enum limit_hit watchdog_end(struct watchdog *watchdog, enum limit_hit otherwise) {
    uint8_t hit = 0;
    process_kill(&watchdog->process);
    fd_drop(&watchdog->lapse);
    SCOPED_FD report = fd_take(&watchdog->report);
    return report >= 0 && read(report, &hit, 1) == 1 ? hit : otherwise;
}
