#include "backends/linux/probe.h"

#include "backends/common/egress.h"
#include "backends/linux/seccomp/filters.h"
#include "base/os/landlock.h"

#include <errno.h>

bool trial_begin(struct trial *trial, struct capabilities *out) {
    int abi = landlock_abi(), failure = errno;
    PUSH(&out->facts, (struct fact){"landlock_abi", abi > 0 ? text_format("%d", abi) : "none"});
    PUSH(&out->facts, (struct fact){"launcher", launcher_path()});
    out->landlock_abi = abi > 0 ? (unsigned)abi : 0;
    trial->plan = (struct launch_plan){
        .landlock_abi = out->landlock_abi, .built_in_filter = filters_built_in(false), .workdir = "/"};
    if (abi < 0 && failure == EOPNOTSUPP)
        out->unavailable =
            "Landlock is built in but turned off; add landlock to the kernel's lsm= boot parameter";
    else if (abi < ABI_REFER)
        out->unavailable =
            "Landlock ABI 2 is missing; use Linux 5.19 or later, outside any filter that blocks Landlock";
    else if (access(launcher_path(), X_OK) < 0)
        out->unavailable = text_format("cannot run %s: %s; install aasm whole, with make install",
                                       launcher_path(), strerror(errno));
    return !out->unavailable;
}

bool trial_launch(const struct trial *trial, struct launch_options options, struct error *err) {
    if (trial->probe == PROBE_QUICK) return true;
    struct launch_plan plan = trial->plan;
    struct launched tree;
    plan.networked = options.network != NULL;
    options.no_namespaces = trial->no_namespaces;
    options.wrapper = trial->wrapper;
    launched_begin(&tree, &options);
    struct start start = launched_start(&tree, &plan, &options);
    *err = start.error;
    if (start.result != START_RUNNING) return false;
    while (launched_wait(&tree, NULL, 0).change != TREE_ENDED) continue;
    launched_end(&tree);
    return true;
}

static const char *proxy_problem(const struct error *err) {
    return text_format("the proxy cannot start (%s)%s", err->text,
                       err->errnum == ENOENT ? "; install aasm whole, with make install" : "");
}

static void trial_broker(const struct trial *trial, struct capabilities *out) {
    struct network_spec bound = {.mode = NETWORK_PROXIED};
    struct error err = {0};
    PUSH(&bound.bindings, (struct binding){.host.name = "rehearsal.invalid"});
    bool works =
        trial_launch(trial, (struct launch_options){.network = &bound, .trust = NEW(struct trust)}, &err);
    brokering_offer(out, works ? NULL : proxy_problem(&err));
    if (!works) out->missing_features |= MISSING_BROKER;
}

bool trial_proxy(const struct trial *trial, const struct spec *spec, bool transparent,
                 struct capabilities *out) {
    static const struct network_spec nothing_allowed = {.mode = NETWORK_PROXIED};
    struct error best = {0}, plain = {0};
    bool is_best =
        transparent &&
        trial_launch(trial, (struct launch_options){.network = &nothing_allowed, .transparent = true}, &best);
    bool works = is_best || trial_launch(trial, (struct launch_options){.network = &nothing_allowed}, &plain);
    egress_offer(out, works ? NULL : proxy_problem(&plain));
    if (!works) out->missing_features |= MISSING_PROXY;
    if (!spec || spec->network.bindings.count) trial_broker(trial, out);
    if (!works || !transparent || is_best) return works;
    out->missing_features |= MISSING_TRANSPARENT;
    capabilities_limit(
        out, DOMAIN_EGRESS,
        text_format("only clients that honour HTTPS_PROXY and HTTP_PROXY have a network; for the "
                    "others, the kernel needs veth and nft_tproxy (%s)",
                    best.text));
    return true;
}

/* The limits are too high to be reached: it is setting them that is tried. */
static bool trial_in_group(const struct trial *trial, const struct cgroup_root *root, unsigned wanted,
                           struct error *err) {
    unsigned tried = root->controllers & wanted;
    const struct group_limits limits = {tried & controller_bit(CONTROLLER_MEMORY) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_PIDS) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_CPU) ? INT64_MAX : 0};
    return trial_launch(trial, (struct launch_options){.ceilings = {.root = root, .group = limits}}, err);
}

static void find_cgroup(const struct trial *trial, unsigned wanted, struct capabilities *out) {
    const char *named = getenv("AASM_CGROUP_ROOT");
    struct cgroup_root *root = NEW(struct cgroup_root);
    struct error err;
    *root = cgroup_root_find(named && *named ? named : NULL, wanted);
    out->cgroup = root;
    if (root->source && !trial_in_group(trial, root, wanted, &err)) {
        *root = (struct cgroup_root){
            .problem =
                text_format("making one failed (%s); name another subtree in AASM_CGROUP_ROOT", err.text),
            .misnamed = root->source == CGROUP_NAMED,
            .failed = true};
        out->missing_features |= MISSING_CGROUP;
    }
    PUSH(&out->facts, (struct fact){"cgroup", root->path ? root->path : cgroup_source_tokens[root->source]});
}

void trial_ceilings(const struct trial *trial, const struct spec *spec, struct capabilities *out) {
    unsigned wanted = 0;
    if (ceilings_want_cgroup(spec, &wanted)) find_cgroup(trial, wanted, out);
    ceilings_offer(spec, trial->no_namespaces, out);
}
