/* A session's leader and its program take the launcher's steps, as for an aasm exec on the host's kernel. */
#include "backends/guest/init/init.h"
#include "backends/linux/launch/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static const struct session_plan *session;
static const int *stream_ends;

static bool move_above(int *fd, int lowest) { return (*fd = fcntl(*fd, F_DUPFD_CLOEXEC, lowest)) >= 0; }

static bool arrange_descriptors(struct launch *launch, struct error *err) {
    VEC(int) needed = {0};
    int *ends = memcpy(arena_alloc(session->streams.count, sizeof *ends), stream_ends,
                       session->streams.count * sizeof *ends),
        lowest = 0;
    EACH (descriptor, &session->descriptors)
        if ((int)descriptor->number >= lowest) lowest = (int)descriptor->number + 1;
    if (!move_above(&launch->channel, lowest)) return error_set(err, errno, "fcntl");
    for (size_t i = 0; i < session->streams.count; i++) {
        if (!move_above(&ends[i], lowest)) return error_set(err, errno, "fcntl");
        if (session->streams.items[i] == DESCRIPTOR_TERMINAL) PUSH(&needed, launch->terminal = ends[i]);
    }
    PUSH(&needed, launch->channel);
    EACH (descriptor, &session->descriptors) {
        if (dup2(ends[descriptor->stream], (int)descriptor->number) < 0) return error_set(err, errno, "dup2");
        PUSH(&needed, (int)descriptor->number);
    }
    return fd_close_others(0, needed.items, needed.count) || error_set(err, errno, "close_range");
}

static bool adopt_terminal(struct launch *launch, struct error *err) {
    return launch->terminal < 0 || open_or_adopt_terminal(launch, err);
}

/* Under gVisor, init has the user's ids already, and may not change its groups. */
static bool become_user(struct launch *launch, struct error *err) {
    const struct launch_plan *plan = &launch->plan;
    if (getuid() == plan->uid && getgid() == plan->gid) return true;
    return (setgroups(1, &(gid_t){UNMAPPED_GROUP}) == 0 && setresgid(plan->gid, plan->gid, plan->gid) == 0 &&
            setresuid(plan->uid, plan->uid, plan->uid) == 0) ||
           error_set(err, errno, "become user %u", plan->uid);
}

static bool inherit_from_caller(struct launch *launch, struct error *err) {
    struct rlimit now;
    umask(session->umask);
    for (int number = 1; number < NSIG; number++)
        if (session->ignored_signals >> (number - 1) & 1) signal(number, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &now) < 0) return error_set(err, errno, "descriptor limit");
    rlim_t most = session->most_open_files < now.rlim_max ? session->most_open_files : now.rlim_max;
    launch->open_files = (struct rlimit){session->open_files < most ? session->open_files : most, most};
    return true;
}

/* The listener that records refusals on the host's kernel would have nobody to tell. */
static bool load_refusing_filter(struct launch *launch, struct error *err) {
    struct launch with_built_in = *launch;
    with_built_in.plan.policy_filter = launch->plan.filter_without_listener;
    return load_policy_filter(&with_built_in, err);
}

static const struct step leader_steps[] = {
    {"arrange descriptors", arrange_descriptors},
    {"open a session", open_session},
    {"set up the terminal", adopt_terminal},
    {"watch for children", watch_children},
    {"fork the program's process", fork_program},
    {"release the program", release_program},
    {0},
};

static const struct step guest_program_steps[] = {
    {"take on the caller's settings", inherit_from_caller},
    {"empty the bounding set", empty_bounding_set},
    {"become the user", become_user},
    {"drop capabilities", drop_capabilities},
    {"become dumpable", become_dumpable},
    {"forbid new privileges", forbid_new_privileges},
    {"load the built-in filter", load_refusing_filter},
    {"wait for the leader", await_init},
    {"join a process group", join_process_group},
    {"enter the working directory", enter_workdir},
    {"seal descriptors", seal_descriptors},
    {"restore limits and signals", restore_process},
    {"set resource limits", set_limits},
    {"load the policy's filter", load_policy_filter},
    {0},
};

void lead(const struct session_plan *plan, const int *ends, int channel) {
    struct launch launch = LAUNCH_NONE;
    session = plan;
    stream_ends = ends;
    launch.plan = plan->launch;
    launch.program_steps = guest_program_steps;
    launch.channel = channel;
    launch.ruleset = -1;
    lead_session(leader_steps, &launch);
}
