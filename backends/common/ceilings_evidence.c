#include "backends/common/ceilings_evidence.h"

#include <signal.h>

static void reached(const struct event_sink *sink, enum control control, bool ended_the_run,
                    const char *how) {
    event_emit(sink, (struct run_event){EVENT_CEILING_REACHED, .ceiling = {control, how, ended_the_run}});
}

static void suspect(const struct event_sink *sink, const char *text) {
    event_emit(sink, (struct run_event){EVENT_CEILING_SUSPECTED, .text = text});
}

static void measure(const struct event_sink *sink, const char *name, uint64_t value) {
    if (value != GROUP_UNMEASURED)
        event_emit(sink, (struct run_event){EVENT_USAGE, .counter = {name, value}});
}

static bool counted(uint64_t counter) { return counter && counter != GROUP_UNMEASURED; }

static const char *plural(uint64_t count, const char *one, const char *many) {
    return text_format("%ju %s", (uintmax_t)count, count == 1 ? one : many);
}

static void report_controllers(const struct group_limits *limits, const struct group_usage *usage,
                               const struct event_sink *sink) {
    /* oom_kill counts kills under any limit, and oom only this cgroup's own. The kernel does not say which
     * process it killed, so the end of the run is not attributed to the ceiling. */
    if (limits->memory_bytes && counted(usage->memory_exhaustions))
        reached(sink, CONTROL_MEMORY, false,
                counted(usage->memory_kills)
                    ? text_format("the kernel killed %s", plural(usage->memory_kills, "process", "processes"))
                    : "the kernel refused an allocation");
    else if (counted(usage->memory_kills))
        suspect(sink,
                "the kernel killed a process for want of memory, under a limit that is not the run's own");
    /* Before Linux 6.11, a fork that an outer cgroup refused is counted here too. */
    if (limits->pids && counted(usage->refused_forks) && counted(usage->peak_pids) &&
        usage->peak_pids >= limits->pids)
        reached(sink, CONTROL_PIDS, false,
                text_format("the kernel refused %s", plural(usage->refused_forks, "new process or thread",
                                                            "new processes or threads")));
    if (limits->milli_cpus && counted(usage->throttlings))
        reached(sink, CONTROL_CPUS, false,
                text_format("the job was made to wait %s", plural(usage->throttlings, "time", "times")));
}

static void report_cgroup(const struct ceilings *ceilings, const struct group_usage *usage,
                          const struct event_sink *sink) {
    /* A lower limit that was carried over from aasm's own cgroup does not count as the ceiling. */
    const struct group_limits *asked = &ceilings->group, held = cgroup_root_limits(ceilings->root, asked);
    const struct group_limits ours = {asked->memory_bytes == held.memory_bytes ? held.memory_bytes : 0,
                                      asked->pids == held.pids ? held.pids : 0,
                                      asked->milli_cpus == held.milli_cpus ? held.milli_cpus : 0};
    report_controllers(&ours, usage, sink);
    if (usage->cpu_microseconds != GROUP_UNMEASURED)
        measure(sink, "cpu_milliseconds", usage->cpu_microseconds / 1000);
    measure(sink, "peak_memory_bytes", usage->peak_memory_bytes);
    measure(sink, "peak_pids", usage->peak_pids);
}

/* False if there is no such ceiling, or if the caller's own rlimit was lower and so is the one that held. */
static bool is_binding(uint64_t ceiling, uint32_t resource) {
    struct rlimit inherited;
    return ceiling && getrlimit(resource, &inherited) == 0 && inherited.rlim_cur >= ceiling;
}

static uint64_t milliseconds(struct timeval time) {
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static uint64_t waited_milliseconds(const struct exit_info *after) {
    return milliseconds(after->waited.ru_utime) + milliseconds(after->waited.ru_stime);
}

static void report_exit(const struct ceilings *ceilings, const struct exit_info *after,
                        const struct event_sink *sink) {
    int signal = after->exit.signal;
    bool by_rlimit_cpu = is_binding(ceilings->cpu_seconds_each, RLIMIT_CPU);
    if (after->limit_hit == LIMIT_HIT_WALL_CLOCK)
        reached(sink, CONTROL_WALL_CLOCK, true, "the job was told to end");
    else if (after->limit_hit == LIMIT_HIT_CPU)
        reached(sink, CONTROL_CPU_SECONDS, signal == SIGKILL, "the job was killed");
    else if (after->limit_hit == LIMIT_HIT_UNWATCHED)
        event_emit(sink,
                   (struct run_event){
                       EVENT_SHORTFALL,
                       .note = {DOMAIN_RESOURCE,
                                "the process that kept the time ceilings died, so the job was killed"}});
    else if (signal == SIGXFSZ && is_binding(ceilings->file_bytes, RLIMIT_FSIZE))
        reached(sink, CONTROL_FILE_SIZE, true, "the program died of SIGXFSZ");
    else if (by_rlimit_cpu && signal == SIGKILL)
        suspect(sink, "the program died of SIGKILL. That is how max_cpu_seconds ends a process here, but the "
                      "kernel does not say who sent it");
    else if (by_rlimit_cpu && waited_milliseconds(after) / 1000 > ceilings->cpu_seconds_each)
        suspect(sink,
                "the job used more than max_cpu_seconds; with no cgroup, that holds each process alone");
}

void ceilings_report(const struct ceilings *ceilings, const struct exit_info *after,
                     const struct event_sink *sink) {
    if (ceilings->root) report_cgroup(ceilings, &after->usage, sink);
    if (after->waited.ru_maxrss) {
        measure(sink, "waited_cpu_milliseconds", waited_milliseconds(after));
        measure(sink, "largest_process_bytes", (uint64_t)after->waited.ru_maxrss * 1024);
    }
    report_exit(ceilings, after, sink);
}
