#include "backends/common/ceilings.h"

enum { LEAST_MEMORY = 1 << 20, LEAST_TMP_BYTES = 64 << 10, LEAST_PIDS = 2 };

/* 136 years. Anything longer could overflow the kernel's count of nanoseconds. */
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

static bool is_asked(const struct spec *spec, enum control control) {
    return !spec || spec_requirement(spec, control);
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

void ceilings_offer(const struct spec *spec, struct capabilities *capabilities) {
    const struct cgroup_root *root = capabilities->cgroup;
    capabilities_enforce(capabilities, CONTROL_OPEN_FILES);
    capabilities_enforce(capabilities, CONTROL_FILE_SIZE);
    capabilities_observe(capabilities, CONTROL_WALL_CLOCK);
    if (!root) return;
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        if (has_controller(root, controller))
            capabilities_enforce(capabilities, controller_controls[controller]);
        if (!has_controller(root, controller) && is_asked(spec, controller_controls[controller]))
            capabilities_withhold(capabilities, controller_controls[controller],
                                  text_format("it needs a cgroup, but %s", root->problem));
    }
    if (is_asked(spec, CONTROL_CPU_SECONDS)) offer_cpu_seconds(capabilities);
    if (root->source == CGROUP_SYSTEMD || root->source == CGROUP_NAMED)
        notes_add(&capabilities->limitations, DOMAIN_RESOURCE,
                  "the job may leave aasm's own cgroup; of the limits there, only memory.max, pids.max and "
                  "cpu.max go with it");
}

bool ceilings_check(const struct spec *spec, struct error *err) {
    static const struct {
        enum control control;
        uint64_t least;
        const char *why;
    } floors[] = {
        {CONTROL_MEMORY, LEAST_MEMORY, "no program starts in that little; give at least 1M, with its unit"},
        {CONTROL_TMP_BYTES, LEAST_TMP_BYTES,
         "the generated files of /etc need some of it; give at least 64K"},
        {CONTROL_PIDS, LEAST_PIDS, "the job's init is one of them; give at least 2"},
    };
    for (size_t i = 0; i < COUNT(floors); i++) {
        const struct requirement *asked = spec_requirement(spec, floors[i].control);
        if (asked && asked->limit < floors[i].least)
            return error_set(err, 0, "%s: %s", control_info[floors[i].control].name, floors[i].why);
    }
    return true;
}

static bool needs_cgroup(const struct plan *plan, const struct cgroup_root *root) {
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (has_controller(root, controller) && plan_limit(plan, controller_controls[controller]))
            return true;
    return root && root->source && plan_limit(plan, CONTROL_CPU_SECONDS);
}

static uint64_t seconds_of(const struct plan *plan, enum control control) {
    uint64_t seconds = plan_limit(plan, control);
    return seconds < LONGEST_SECONDS ? seconds : LONGEST_SECONDS;
}

struct ceilings ceilings_of(const struct plan *plan, const struct cgroup_root *root) {
    uint64_t pids = plan_limit(plan, CONTROL_PIDS), cpu_seconds = seconds_of(plan, CONTROL_CPU_SECONDS);
    bool counts_pids = has_controller(root, CONTROLLER_PIDS), counts_cpu = root && root->source;
    return (struct ceilings){
        .root = needs_cgroup(plan, root) ? root : NULL,
        .group = {plan_limit(plan, CONTROL_MEMORY), counts_pids ? pids : 0, plan_limit(plan, CONTROL_CPUS)},
        .time = {seconds_of(plan, CONTROL_WALL_CLOCK), .cpu_seconds = counts_cpu ? cpu_seconds : 0},
        .open_files = plan_limit(plan, CONTROL_OPEN_FILES),
        .file_bytes = plan_limit(plan, CONTROL_FILE_SIZE),
        .cpu_seconds_each = counts_cpu ? 0 : cpu_seconds,
        .processes = counts_pids ? 0 : pids,
        .tmp_bytes = plan_limit(plan, CONTROL_TMP_BYTES),
    };
}
