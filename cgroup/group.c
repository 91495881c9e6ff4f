#include "cgroup/group.h"

#include "base/fd.h"
#include "base/os/random.h"
#include "cgroup/subtree.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

/* The kernel's own bounds. A ceiling above one cannot be reached. */
enum {
    MOST_PIDS = 1 << 22,
    MOST_MILLI_CPUS = 100000000,
    LEAST_QUOTA = 1000,
    USUAL_PERIOD = 100000,
    LONGEST_PERIOD = 1000000
};

static uintmax_t at_most(uint64_t value, uint64_t limit) { return value < limit ? value : limit; }

static bool set(const struct group *group, const char *name, const char *value, struct error *err) {
    return group_file_write(group->fd, name, value) || error_set(err, errno, "set %s", name);
}

/* memory.max does not count swap, so it bounds the total only if the group cannot swap. */
static bool disable_swap(const struct group *group, struct error *err) {
    struct sysinfo system;
    if (set(group, "memory.swap.max", "0", err)) return true;
    if (err->errnum != ENOENT) return false;
    return (sysinfo(&system) == 0 && !system.totalswap) ||
           error_set(err, 0,
                     "this kernel does not account for swap; boot it with swapaccount=1, or turn swap off");
}

static bool limit_cpu(const struct group *group, uint64_t milli_cpus, struct error *err) {
    uintmax_t milli = at_most(milli_cpus, MOST_MILLI_CPUS);
    uintmax_t period = milli * USUAL_PERIOD / 1000 < LEAST_QUOTA ? LONGEST_PERIOD : USUAL_PERIOD;
    return set(group, "cpu.max", text_format("%ju %ju", milli * period / 1000, period), err);
}

static bool apply(const struct group *group, const struct group_limits *limits, struct error *err) {
    return (!limits->memory_bytes ||
            set(group, "memory.max", text_format("%ju", (uintmax_t)limits->memory_bytes), err)) &&
           (!limits->pids ||
            set(group, "pids.max", text_format("%ju", at_most(limits->pids, MOST_PIDS)), err)) &&
           (!limits->milli_cpus || limit_cpu(group, limits->milli_cpus, err));
}

/* The memory and pids controllers also report peak usage. That alone is not worth moving the processes of our
 * own cgroup to a leaf. */
static unsigned controllers_for(const struct cgroup_root *root, const struct group_limits *limits) {
    const unsigned counting = controller_bit(CONTROLLER_MEMORY) | controller_bit(CONTROLLER_PIDS);
    unsigned needed = (limits->memory_bytes ? controller_bit(CONTROLLER_MEMORY) : 0) |
                      (limits->pids ? controller_bit(CONTROLLER_PIDS) : 0) |
                      (limits->milli_cpus ? controller_bit(CONTROLLER_CPU) : 0);
    return needed || root->source != CGROUP_OWN ? needed | (counting & root->controllers) : 0;
}

static bool create_and_lock(struct group *group, unsigned controllers, struct error *err) {
    const char *random = random_hex(16);
    if (!random) return error_set(err, errno, "getrandom");
    const char *name = text_format(SUBTREE_RUN_PREFIX "%s", random);
    if (mkdirat(group->subtree, name, 0755) < 0) return error_set(err, errno, "create a group");
    group->name = name;
    group->fd = openat(group->subtree, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (group->fd < 0 || flock(group->fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, errno, "lock the group");
    subtree_tidy(group->subtree);
    return subtree_enable(group->subtree, controllers, err);
}

bool group_create(const struct cgroup_root *root, const struct group_limits *limits, pid_t parent,
                  struct group *out, struct error *err) {
    const char *path = root->path;
    *out = GROUP_NONE;
    if (!path && !systemd_start_scope(parent, &out->scope_helper, err)) return false;
    if (!path) path = hierarchy_group_of(&root->hierarchy, out->scope_helper.pid);
    /* Only the scope that we asked for is ours to change. */
    if (!root->path && (!path || !strstr(path, "/aasm-") || !text_ends_with(path, ".scope")))
        return error_set(err, 0, "systemd's scope is not beneath %s", root->hierarchy.mount_point);
    out->subtree = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (out->subtree < 0) return error_set(err, errno, "open %s", path);
    if (!subtree_lock(out->subtree, err)) return error_wrap(err, path);
    const struct group_limits all = cgroup_root_limits(root, limits);
    bool made = create_and_lock(out, controllers_for(root, &all), err);
    subtree_unlock(out->subtree);
    return (made && apply(out, &all, err) && (!limits->memory_bytes || disable_swap(out, err))) ||
           error_wrap(err, path);
}

static uint64_t counter(const struct group *group, const char *file, const char *key) {
    uint64_t value = 0;
    return group_file_number(group->fd, file, key, &value) ? value : GROUP_UNMEASURED;
}

struct group_usage group_usage(const struct group *group) {
    return (struct group_usage){
        .cpu_microseconds = counter(group, "cpu.stat", "usage_usec"),
        .peak_memory_bytes = counter(group, "memory.peak", NULL),
        .peak_pids = counter(group, "pids.peak", NULL),
        .memory_exhaustions = counter(group, "memory.events", "oom"),
        .memory_kills = counter(group, "memory.events", "oom_kill"),
        .refused_forks = counter(group, "pids.events", "max"),
        .throttlings = counter(group, "cpu.stat", "nr_throttled"),
    };
}

/* Exiting needs CPU time too, so cpu.max is lifted once every process has been sent SIGKILL. */
void group_kill(const struct group *group) {
    bool unthrottled = group->fd >= 0 && group_file_write(group->fd, "cgroup.kill", "1") &&
                       group_file_write(group->fd, "cpu.max", "max");
    (void)unthrottled;
}

void group_remove(struct group *group) {
    struct error err;
    if (group->name) subtree_remove(group->subtree, group->name);
    fd_drop(&group->fd);
    /* systemd removes a scope whole. */
    if (group->subtree >= 0 && !group->scope_helper.pid && subtree_lock(group->subtree, &err))
        subtree_tidy(group->subtree);
    fd_drop(&group->subtree);
    process_kill(&group->scope_helper);
    *group = GROUP_NONE;
}
