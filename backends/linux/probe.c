#include "backends/linux/probe.h"

#include "backends/common/egress.h"
#include "backends/linux/seccomp/filters.h"
#include "base/os/landlock.h"

#include <errno.h>

bool rehearsal_begin(struct rehearsal *rehearsal, struct capabilities *out) {
    int abi = landlock_abi(), failure = errno;
    PUSH(&out->facts, (struct fact){"landlock_abi", abi > 0 ? text_format("%d", abi) : "none"});
    PUSH(&out->facts, (struct fact){"launcher", launcher_path()});
    out->kernel_level = abi > 0 ? (unsigned)abi : 0;
    rehearsal->plan = (struct launch_plan){
        .landlock_abi = out->kernel_level, .built_in_filter = filters_built_in(false), .workdir = "/"};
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

bool rehearse(const struct rehearsal *rehearsal, struct surroundings around, struct error *err) {
    if (rehearsal->probe == PROBE_QUICK) return true;
    struct launch_plan plan = rehearsal->plan;
    struct launched tree;
    plan.networked = around.network != NULL;
    around.in_place = rehearsal->in_place;
    around.wrapper = rehearsal->wrapper;
    launched_begin(&tree, &around);
    struct start start = launched_start(&tree, &plan, &around);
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

static void rehearse_broker(const struct rehearsal *rehearsal, struct capabilities *out) {
    struct network_spec bound = {.mode = NETWORK_PROXIED};
    struct error err = {0};
    PUSH(&bound.bindings, (struct binding){.host.name = "rehearsal.invalid"});
    bool works =
        rehearse(rehearsal, (struct surroundings){.network = &bound, .trust = NEW(struct trust)}, &err);
    brokering_offer(out, works ? NULL : proxy_problem(&err));
    if (!works) out->gaps |= GAP_BROKER;
}

bool rehearse_proxy(const struct rehearsal *rehearsal, const struct spec *spec, bool transparent,
                    struct capabilities *out) {
    static const struct network_spec nothing_allowed = {.mode = NETWORK_PROXIED};
    struct error best = {0}, plain = {0};
    bool is_best =
        transparent &&
        rehearse(rehearsal, (struct surroundings){.network = &nothing_allowed, .transparent = true}, &best);
    bool works = is_best || rehearse(rehearsal, (struct surroundings){.network = &nothing_allowed}, &plain);
    egress_offer(out, works ? NULL : proxy_problem(&plain));
    if (!works) out->gaps |= GAP_PROXY;
    if (!spec || spec->network.bindings.count) rehearse_broker(rehearsal, out);
    if (!works || !transparent || is_best) return works;
    out->gaps |= GAP_TRANSPARENT;
    capabilities_limit(
        out, DOMAIN_EGRESS,
        text_format("only clients that honour HTTPS_PROXY and HTTP_PROXY have a network; for the "
                    "others, the kernel needs veth and nft_tproxy (%s)",
                    best.text));
    return true;
}

/* The limits are too high to be reached: it is setting them that is tried. */
static bool rehearse_in_group(const struct rehearsal *rehearsal, const struct cgroup_site *site,
                              unsigned wanted, struct error *err) {
    unsigned tried = site->controllers & wanted;
    const struct group_limits limits = {tried & controller_bit(CONTROLLER_MEMORY) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_PIDS) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_CPU) ? INT64_MAX : 0};
    return rehearse(rehearsal, (struct surroundings){.ceilings = {.site = site, .group = limits}}, err);
}

static void find_cgroup(const struct rehearsal *rehearsal, unsigned wanted, struct capabilities *out) {
    const char *named = getenv("AASM_CGROUP_ROOT");
    struct cgroup_site *site = NEW(struct cgroup_site);
    struct error err;
    *site = cgroup_site_find(named && *named ? named : NULL, wanted);
    out->cgroup = site;
    if (site->source && !rehearse_in_group(rehearsal, site, wanted, &err)) {
        *site = (struct cgroup_site){
            .problem =
                text_format("making one failed (%s); name another subtree in AASM_CGROUP_ROOT", err.text),
            .misnamed = site->source == CGROUP_NAMED,
            .failed = true};
        out->gaps |= GAP_CGROUP;
    }
    PUSH(&out->facts, (struct fact){"cgroup", site->path ? site->path : cgroup_source_tokens[site->source]});
}

void rehearse_ceilings(const struct rehearsal *rehearsal, const struct spec *spec, struct capabilities *out) {
    unsigned wanted = 0;
    if (ceilings_want_cgroup(spec, &wanted)) find_cgroup(rehearsal, wanted, out);
    ceilings_offer(spec, rehearsal->in_place, out);
}
