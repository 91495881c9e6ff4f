#include "backends/ns/plan.h"

#include "backends/common/egress.h"
#include "backends/ns/layout.h"
#include "backends/ns/tool_mounts.h"
#include "base/os/landlock.h"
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

static bool mounts_at(const struct launch_plan *plan, enum mount_kind kind, const char *path) {
    EACH (op, &plan->mounts)
        if (path && op->kind == kind && text_equal(op->path, path)) return true;
    return false;
}

bool ns_plan(struct ns_sandbox *ns, struct error *err) {
    struct linux_sandbox *sandbox = &ns->linux_sandbox;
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
                                  .masks_sockets = plan->landlock_abi < ABI_RESOLVE_UNIX,
                                  .trust = services->trust,
                                  .unmediated = !sandbox->guard.spec};
    if (!mount_watch_read(&ns->watch, err)) return false;
    if (!mount_list_build(spec, &ns->watch.known, extras, &mounts, err)) return false;
    layout_plan(spec, &mounts, !extras.unmediated, plan);
    guard_complete_plan(&sandbox->guard, plan);
    if (services->trust)
        trust_announce(spec, TRUST_DIRECTORY, mounts_at(plan, MOUNT_FILE, services->trust->java_store),
                       &plan->environment);
    if (spec->files.tool) tool_mounts_announce(&spec->files, &plan->environment);
    environment_expand(spec, &plan->environment);
    EACH (alias, &spec->files.cache_aliases)
        if (mounts_at(plan, MOUNT_HOST, alias->path))
            environment_set(&plan->environment, alias->variable, alias->path);
    return true;
}
