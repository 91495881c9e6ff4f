#include "backends/common/ceilings.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEAST_MEMORY = 1 << 20, LEAST_SCRATCH = 64 << 10, LEAST_PIDS = 2 };

/* In nanoseconds, as the kernel counts, anything longer could overflow. It is 136 years. */
#define LONGEST_SECONDS UINT32_MAX

const enum control controller_controls[] = {
    [CONTROLLER_MEMORY] = CONTROL_MEMORY, [CONTROLLER_PIDS] = CONTROL_PIDS, [CONTROLLER_CPU] = CONTROL_CPUS};

bool ceilings_want_cgroup(const struct spec *spec, unsigned *controllers) {
    *controllers = 0;
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (!spec || spec_requirement(spec, controller_controls[controller]))
            *controllers |= controller_bit(controller);
    return *controllers || spec_requirement(spec, CONTROL_CPU_SECONDS);
}

static bool has_controller(const struct cgroup_root *root, enum controller controller) {
    return root && root->source && root->controllers & controller_bit(controller);
}

static int do_nothing(void *unused) { return unused != NULL; }

/* The kernel exempts its real root, whatever id that has in this namespace, so it is tried. */
static bool process_limit_binds(const struct spec *spec) {
    static max_align_t stack[256];
    struct rlimit before;
    if (spec && spec->invocation.account.switched) return spec->invocation.account.uid != 0;
    if (getrlimit(RLIMIT_NPROC, &before) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){0, before.rlim_max}) < 0)
        return false;
    pid_t child = clone(do_nothing, stack + COUNT(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    bool binds = child < 0 && errno == EAGAIN;
    if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return setrlimit(RLIMIT_NPROC, &before) == 0 && binds;
}

static bool is_asked(const struct spec *spec, enum control control) {
    return !spec || spec_requirement(spec, control);
}

static void offer_pids_without_controller(const struct spec *spec, struct capabilities *capabilities) {
    const struct cgroup_root *root = capabilities->cgroup;
    if (root->misnamed) return;
    if (!process_limit_binds(spec)) {
        capabilities_withhold(
            capabilities, CONTROL_PIDS,
            text_format("RLIMIT_NPROC does not bind root, so pass --user; or for a cgroup: %s",
                        root->problem));
        return;
    }
    capabilities_enforce(capabilities, CONTROL_PIDS);
    notes_add(
        &capabilities->limitations, DOMAIN_RESOURCE,
        "max_pids is RLIMIT_NPROC in the tree's own user namespace, so nothing records that it was reached");
}

static void offer_cpu_seconds(struct capabilities *capabilities) {
    const struct cgroup_root *root = capabilities->cgroup;
    capabilities_observe(capabilities, CONTROL_CPU_SECONDS);
    /* The limit on each process is weaker, so it does not stand in for a cgroup that was expected to work. */
    if (root->misnamed || root->failed)
        capabilities_withhold(capabilities, CONTROL_CPU_SECONDS,
                              text_format("it needs a cgroup, but %s", root->problem));
    if (root->misnamed || root->failed || root->source) return;
    capabilities->controls[CONTROL_CPU_SECONDS].support = SUPPORT_PARTIAL;
    notes_add(
        &capabilities->limitations, DOMAIN_RESOURCE,
        "with no cgroup, max_cpu_seconds is RLIMIT_CPU: it holds each process alone, and not their sum");
}

void ceilings_offer(const struct spec *spec, bool no_namespaces, struct capabilities *capabilities) {
    const struct cgroup_root *root = capabilities->cgroup;
    capabilities_enforce(capabilities, CONTROL_OPEN_FILES);
    capabilities_enforce(capabilities, CONTROL_FILE_SIZE);
    capabilities_enforce(capabilities, CONTROL_TMP_BYTES);
    if (no_namespaces)
        capabilities_withhold(capabilities, CONTROL_TMP_BYTES,
                              "with no mount namespace the scratch is a plain directory; point TMPDIR at a "
                              "file system of that size instead");
    capabilities_observe(capabilities, CONTROL_WALL_CLOCK);
    if (!root) return;
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        if (has_controller(root, controller))
            capabilities_enforce(capabilities, controller_controls[controller]);
        if (!has_controller(root, controller) && is_asked(spec, controller_controls[controller]))
            capabilities_withhold(capabilities, controller_controls[controller],
                                  text_format("it needs a cgroup, but %s", root->problem));
    }
    if (!no_namespaces && is_asked(spec, CONTROL_PIDS) && !has_controller(root, CONTROLLER_PIDS))
        offer_pids_without_controller(spec, capabilities);
    if (is_asked(spec, CONTROL_CPU_SECONDS)) offer_cpu_seconds(capabilities);
    if (root->source == CGROUP_SYSTEMD || root->source == CGROUP_NAMED)
        notes_add(&capabilities->limitations, DOMAIN_RESOURCE,
                  "the tree may leave aasm's own cgroup; of the limits there, only memory.max, pids.max and "
                  "cpu.max go with it");
}

bool ceilings_check(const struct spec *spec, struct error *err) {
    static const struct {
        enum control control;
        uint64_t least;
        const char *why;
    } floors[] = {
        {CONTROL_MEMORY, LEAST_MEMORY, "no program starts in that little; give at least 1M, with its unit"},
        {CONTROL_TMP_BYTES, LEAST_SCRATCH, "the generated files of /etc need some of it; give at least 64K"},
        {CONTROL_PIDS, LEAST_PIDS, "the tree's init is one of them; give at least 2"},
    };
    for (size_t i = 0; i < COUNT(floors); i++) {
        const struct requirement *asked = spec_requirement(spec, floors[i].control);
        if (asked && asked->limit < floors[i].least)
            return error_set(err, 0, "%s: %s", control_info[floors[i].control].name, floors[i].why);
    }
    return true;
}

bool ceilings_use_cgroup(const struct plan *plan, const struct cgroup_root *root) {
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (has_controller(root, controller) && plan_limit(plan, controller_controls[controller]))
            return true;
    return root && root->source && plan_limit(plan, CONTROL_CPU_SECONDS);
}

static uint64_t seconds_of(const struct plan *plan, enum control control) {
    uint64_t seconds = plan_limit(plan, control);
    return seconds < LONGEST_SECONDS ? seconds : LONGEST_SECONDS;
}

static void add_rlimit(struct launch_plan *launch, uint32_t resource, uint64_t value) {
    if (value) PUSH(&launch->limits, (struct process_limit){resource, value});
}

struct ceilings ceilings_apply(const struct plan *plan, const struct capabilities *capabilities,
                               bool no_namespaces, struct launch_plan *launch) {
    const struct cgroup_root *root = capabilities->cgroup;
    uint64_t pids = plan_limit(plan, CONTROL_PIDS), cpu_seconds = seconds_of(plan, CONTROL_CPU_SECONDS);
    struct ceilings ceilings = {
        .group = {plan_limit(plan, CONTROL_MEMORY), has_controller(root, CONTROLLER_PIDS) ? pids : 0,
                  plan_limit(plan, CONTROL_CPUS)},
        .time = {seconds_of(plan, CONTROL_WALL_CLOCK), root && root->source ? cpu_seconds : 0},
    };
    if (ceilings_use_cgroup(plan, root)) ceilings.root = root;
    launch->scratch_bytes = plan_limit(plan, CONTROL_TMP_BYTES);
    add_rlimit(launch, RLIMIT_NOFILE, plan_limit(plan, CONTROL_OPEN_FILES));
    add_rlimit(launch, RLIMIT_FSIZE, plan_limit(plan, CONTROL_FILE_SIZE));
    add_rlimit(launch, RLIMIT_CPU, ceilings.time.cpu_seconds ? 0 : cpu_seconds);
    /* aasm-netns is in the tree's user namespace too, and counts there until it is reaped after the run. */
    bool helper_counts = launch->networked && !launch->switch_account;
    if (pids && !ceilings.group.pids && !no_namespaces)
        add_rlimit(launch, RLIMIT_NPROC, pids + helper_counts);
    return ceilings;
}
