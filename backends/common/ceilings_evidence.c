/* A ceiling is said to have been reached only on the kernel's word or by our own deadline. No record here is
 * a decision, since the kernel gives its refusals to the program alone. */
#include "backends/common/ceilings.h"

#include <signal.h>
#include <sys/wait.h>

static void reached(struct evidence *out, enum control control, bool ended_the_run, const char *how) {
    const char *name = control_info[control].name, *detail = text_format("%s was reached: %s", name, how);
    PUSH(&out->records, (struct record){EVIDENCE_EXERCISED, DOMAIN_RESOURCE, CLAIM_DETECTED, detail, NULL});
    PUSH(&out->resources.reached, (struct reached){control, detail});
    if (ended_the_run) out->resources.ended_by = name;
}

static bool counted(uint64_t counter) { return counter && counter != GROUP_UNMEASURED; }

static const char *plural(uint64_t count, const char *one, const char *many) {
    return text_format("%ju %s", (uintmax_t)count, count == 1 ? one : many);
}

static void weigh_group(const struct group_limits *limits, const struct group_usage *usage,
                        struct evidence *out) {
    /* Kills are counted whatever ran out of memory, and exhaustions only if this group did. The kernel does
     * not say which process it killed, so the end of the run is not put down to it. */
    if (limits->memory_bytes && counted(usage->memory_exhaustions))
        reached(out, CONTROL_MEMORY, false,
                counted(usage->memory_kills)
                    ? text_format("the kernel killed %s", plural(usage->memory_kills, "process", "processes"))
                    : "the kernel refused an allocation");
    else if (counted(usage->memory_kills))
        out->resources.doubt =
            "the kernel killed a process for want of memory, under a limit that is not the run's own";
    /* Before Linux 6.11, a fork that an outer group refused is counted here too. */
    if (limits->pids && counted(usage->refused_forks) && counted(usage->peak_pids) &&
        usage->peak_pids >= limits->pids)
        reached(out, CONTROL_PIDS, false,
                text_format("the kernel refused %s", plural(usage->refused_forks, "new process or thread",
                                                            "new processes or threads")));
    if (limits->milli_cpus && counted(usage->throttlings))
        reached(out, CONTROL_CPUS, false,
                text_format("the tree was made to wait %s", plural(usage->throttlings, "time", "times")));
}

/* 0 if there is none, or if the caller's own limit was lower and so is the one that held. */
static uint64_t rlimit_of(const struct launch_plan *launch, uint32_t resource) {
    struct rlimit inherited;
    EACH (limit, &launch->limits)
        if (limit->resource == resource && getrlimit(resource, &inherited) == 0 &&
            inherited.rlim_cur >= limit->value)
            return limit->value;
    return 0;
}

static uint64_t milliseconds(struct timeval time) {
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static uint64_t waited_milliseconds(const struct exit_info *after) {
    return milliseconds(after->reaped.ru_utime) + milliseconds(after->reaped.ru_stime);
}

static void weigh_end(const struct launch_plan *launch, const struct exit_info *after, struct evidence *out) {
    int signal = WIFSIGNALED(after->status) ? WTERMSIG(after->status) : 0;
    if (after->limit_hit == LIMIT_HIT_WALL_CLOCK)
        reached(out, CONTROL_WALL_CLOCK, true, "the tree was told to end");
    else if (after->limit_hit == LIMIT_HIT_CPU)
        reached(out, CONTROL_CPU_SECONDS, signal == SIGKILL, "the tree was killed");
    else if (after->limit_hit == LIMIT_HIT_UNWATCHED)
        notes_add(&out->shortfalls, DOMAIN_RESOURCE,
                  "the process that kept the time ceilings died, so the tree was killed");
    else if (signal == SIGXFSZ && rlimit_of(launch, RLIMIT_FSIZE))
        reached(out, CONTROL_FILE_SIZE, true, "the program died of SIGXFSZ");
    else if (signal == SIGKILL && rlimit_of(launch, RLIMIT_CPU))
        out->resources.doubt = "the program died of SIGKILL. That is how max_cpu_seconds ends a process "
                               "here, but the kernel does not say who sent it";
    else if (rlimit_of(launch, RLIMIT_CPU) &&
             waited_milliseconds(after) / 1000 > rlimit_of(launch, RLIMIT_CPU))
        out->resources.doubt =
            "the tree used more than max_cpu_seconds; with no cgroup, that holds each process alone";
}

static void measure(struct evidence *out, const char *name, uint64_t value) {
    if (value != GROUP_UNMEASURED) PUSH(&out->resources.counters, (struct counter){name, value});
}

void ceilings_evidence(const struct ceilings *ceilings, const struct launch_plan *launch,
                       const struct exit_info *after, struct evidence *out) {
    const struct group_usage *usage = &after->usage;
    if (ceilings->root) {
        /* A limit that was carried over and is the lower one is not the policy's ceiling. */
        const struct group_limits *asked = &ceilings->group, held = cgroup_root_limits(ceilings->root, asked);
        const struct group_limits ours = {asked->memory_bytes == held.memory_bytes ? held.memory_bytes : 0,
                                          asked->pids == held.pids ? held.pids : 0,
                                          asked->milli_cpus == held.milli_cpus ? held.milli_cpus : 0};
        weigh_group(&ours, usage, out);
        if (usage->cpu_microseconds != GROUP_UNMEASURED)
            measure(out, "cpu_milliseconds", usage->cpu_microseconds / 1000);
        measure(out, "peak_memory_bytes", usage->peak_memory_bytes);
        measure(out, "peak_pids", usage->peak_pids);
    }
    if (after->reaped.ru_maxrss) {
        measure(out, "waited_cpu_milliseconds", waited_milliseconds(after));
        measure(out, "largest_process_bytes", (uint64_t)after->reaped.ru_maxrss * 1024);
    }
    weigh_end(launch, after, out);
}
