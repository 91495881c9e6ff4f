#include "backends/ns/backend.h"

#include "backends/common/egress.h"
#include "backends/common/narrow.h"
#include "backends/linux/seccomp/filters.h"
#include "backends/ns/layout.h"
#include "backends/ns/network.h"
#include "backends/ns/probe.h"
#include "base/path.h"
#include "base/version.h"
#include "netns/addresses.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

static void narrow_files(const struct spec *spec, struct capabilities *out) {
    const struct file_spec *files = &spec->files;
    EACH (rule, &files->write_deny)
        if (!rules_holding(&files->write, rule->text))
            notes_add(&out->limitations, DOMAIN_WRITE,
                      "write.deny holds the host's %s, and not a private file of that name in the scratch",
                      rule->text);
    EACH (rule, &files->read)
        if (path_within(rule->text, "/proc") || path_within("/dev", rule->text) ||
            path_within(rule->text, "/dev/pts"))
            notes_add(&out->limitations, DOMAIN_READ,
                      "the grant of %s shows the tree's own /proc and /dev, not the host's", rule->text);
    if (!files->baseline) return;
    capabilities_limit(out, DOMAIN_READ,
                       "the baseline adds system directories, a vetted part of /etc, a minimal /dev and the "
                       "tree's own /proc");
    if (!files->unwritable)
        capabilities_limit(out, DOMAIN_WRITE,
                           "the baseline adds a private /tmp, /var/tmp, /dev/shm and home; beneath them only "
                           "the mounts limit access");
    if (files->cache)
        capabilities_limit(out, DOMAIN_WRITE,
                           "unless a grant covers it, ~/.cache is the sandbox's own, and persists for this "
                           "working directory");
}

static void narrow(const struct spec *spec, struct capabilities *capabilities) {
    narrow_alike(spec, capabilities);
    narrow_files(spec, capabilities);
    ns_network_narrow(spec, capabilities);
}

static struct execution *begin(bool live) {
    struct execution *execution = NEW(struct execution);
    execution_begin(execution, live, false);
    return execution;
}

static bool prepare_network(struct execution *execution, const struct spec *spec, enum egress_mode egress,
                            struct error *err) {
    execution->options.transparent = egress == EGRESS_TRANSPARENT;
    execution->options.share_network = egress == EGRESS_SHARED;
    if (egress == EGRESS_VARIABLES)
        egress_announce(&execution->plan.environment, text_format("127.0.0.1:%d", PROXY_PORT));
    return execution_plan_proxy(execution, spec, egress == EGRESS_TRANSPARENT || egress == EGRESS_VARIABLES,
                                err);
}

static bool mounts_file_at(const struct launch_plan *launch, const char *path) {
    EACH (op, &launch->mounts)
        if (path && op->kind == MOUNT_FILE && text_equal(op->path, path)) return true;
    return false;
}

/* Where the layout has put what is ours. */
static void announce(struct execution *execution, const struct spec *spec) {
    struct launch_plan *launch = &execution->plan;
    const struct trust *trust = execution->options.trust;
    const struct tool *tool = spec->files.tool;
    if (trust)
        brokering_announce(spec, TRUST_DIRECTORY, mounts_file_at(launch, trust->java_store),
                           &launch->environment);
    if (spec->files.tool_state && tool->state_env)
        environment_set(&launch->environment, tool->state_env,
                        path_join(STATE_DIRECTORY, tool_state_name(tool, tool->state.items[0])));
}

static bool prepare(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan, struct error *err) {
    const struct invocation *invocation = &spec->invocation;
    struct launch_plan *launch = &execution->plan;
    execution_plan(execution, spec, capabilities, plan);
    if (!prepare_network(execution, spec, capabilities->egress_mode, err) ||
        !execution_plan_ceilings(execution, spec, capabilities, err))
        return false;
    execution->untraced = trace_obstacle(spec);
    if (!execution->untraced) {
        launch->trace_buffer_bytes = sizeof(struct trace_buffer);
        launch->trace_buffer_head = trace_initial_head(spec);
        trace_preload(&launch->environment, invocation->trace, TRACE_ASAN_PATH "/../libaasm-shim.so", "");
    }
    const struct extras extras = {.cgroup = execution->options.ceilings.root,
                                  .shim = !execution->untraced,
                                  .trust = execution->options.trust};
    mount_list mount_requests = {0};
    if (!mount_list_build(spec, extras, &mount_requests, err) ||
        !filters_compile(spec, plan, &launch->policy_filter, err))
        return false;
    layout_plan(spec, &mount_requests, launch, &execution->checks);
    announce(execution, spec);
    return true;
}

const struct backend ns_backend = {
    .id = "aasm-ns",
    .provenance = {AASM_VERSION, "built-in", "Apache-2.0", .conformant = true},
    .boundary = BOUNDARY_SHARED_KERNEL,
    .discover = ns_discover,
    .narrow = narrow,
    .begin = begin,
    .prepare = prepare,
    .spawn = execution_spawn,
    .wait = execution_wait,
    .order = execution_order,
    .terminate = execution_terminate,
    .evidence = execution_evidence,
};
