#include "backends/ns/plan.h"

#include "backends/common/egress.h"
#include "backends/ns/layout.h"
#include "base/path.h"
#include "netns/addresses.h"
#include "policy/lower/environment.h"

static void plan_ceilings(struct linux_sandbox *sandbox) {
    const struct services *services = sandbox->request->services;
    uint64_t processes = services->ceilings.processes;
    /* aasm-netns is in the sandbox's user namespace too, and counts until it is reaped after the run. */
    bool helper_counts = services->proxy && !sandbox->plan.switch_account;
    sandbox->plan.tmpfs_bytes = services->ceilings.tmp_bytes;
    linux_sandbox_limit(sandbox, RLIMIT_NPROC, processes ? processes + helper_counts : 0);
}

static void plan_shim(struct launch_plan *plan, const struct spec *spec) {
    plan->trace_buffer_bytes = sizeof(struct trace_buffer);
    plan->trace_buffer_head = trace_initial_head(spec);
    trace_preload(&plan->environment, spec->invocation.trace, TRACE_ASAN_PATH "/../libaasm-shim.so", "");
}

static bool mounts_file_at(const struct launch_plan *plan, const char *path) {
    EACH (op, &plan->mounts)
        if (path && op->kind == MOUNT_FILE && text_equal(op->path, path)) return true;
    return false;
}

/* Sets the variables that lead to the trust files and the tool's state. */
static void announce_files(struct launch_plan *plan, const struct spec *spec, const struct trust *trust) {
    const struct tool *tool = spec->files.tool;
    if (trust)
        trust_announce(spec, TRUST_DIRECTORY, mounts_file_at(plan, trust->java_store), &plan->environment);
    if (spec->files.tool_state && tool->state_env)
        environment_set(&plan->environment, tool->state_env,
                        path_join(STATE_DIRECTORY, tool_state_name(tool, tool->state.items[0])));
}

bool ns_plan(struct linux_sandbox *sandbox, struct error *err) {
    const struct spec *spec = sandbox->request->spec;
    const struct services *services = sandbox->request->services;
    struct launch_plan *plan = &sandbox->plan;
    mount_list mounts = {0};
    if (!linux_sandbox_plan(sandbox, 0, err)) return false;
    plan_ceilings(sandbox);
    if (services->egress_mode == EGRESS_VARIABLES)
        egress_announce(&plan->environment, text_format("127.0.0.1:%d", PROXY_PORT));
    if (!sandbox->untraced) plan_shim(plan, spec);
    const struct extras extras = {.cgroup = services->ceilings.root,
                                  .shim = !sandbox->untraced,
                                  .trust = services->trust,
                                  .unmediated = !sandbox->guard.spec};
    if (!mount_list_build(spec, extras, &mounts, err)) return false;
    layout_plan(spec, &mounts, !extras.unmediated, plan);
    guard_complete_plan(&sandbox->guard, plan);
    announce_files(plan, spec, services->trust);
    return true;
}
