#include "backends/ns/probe.h"

#include "backends/launch_client.h"
#include "backends/ns/network.h"
#include "backends/seccomp/filters.h"
#include "base/fd.h"
#include "base/landlock.h"

static bool setting_is(const char *name, const char *value) {
    const char *text = file_text(text_format("/proc/sys/%s", name), 64);
    return text && text_equal(text_trim(text), value);
}

/* Settings are read only to explain a failure. Whether the backend works is decided by trying it. */
static const char *cure_for(const struct error *err) {
    if (setting_is("user/max_user_namespaces", "0"))
        return "user namespaces are turned off; as root, run: sysctl user.max_user_namespaces=15000";
    if (geteuid() != 0 && setting_is("kernel/unprivileged_userns_clone", "0"))
        return "user namespaces are kept for root; as root, run: sysctl kernel.unprivileged_userns_clone=1";
    if (geteuid() != 0 && setting_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
        return text_format(
            "AppArmor restricts user namespaces; give %s an AppArmor profile with the userns permission, "
            "as docs/hosts.md shows",
            launcher_path());
    if (err->errnum == ENOSPC)
        return "a limit on namespaces is reached; raise the user.max_*_namespaces settings";
    if (strstr(err->text, "clone3"))
        return "an outer sandbox, container or chroot forbids new namespaces; run aasm outside it, or allow "
               "them there";
    if (strstr(err->text, ": /proc"))
        return "parts of /proc are masked, as in a Docker container; start it with --security-opt "
               "systempaths=unconfined";
    return "the backend needs Linux 5.19 or later, and user namespaces in which it may mount";
}

/* Every step of a real launch, with no program at the end. */
static bool rehearse(unsigned abi, const struct surroundings *around, struct error *err) {
    struct launch_plan plan = {.landlock_abi = abi,
                               .networked = around->network != NULL,
                               .built_in_filter = filters_built_in(false),
                               .workdir = "/"};
    PUSH(&plan.mounts, (struct mount_op){MOUNT_PRIVATE, MOUNT_READ_ONLY, S_IFDIR | 0755, "/", NULL, NULL});
    PUSH(&plan.mounts, (struct mount_op){MOUNT_PROC, MOUNT_CREATE, S_IFDIR, "/proc", NULL, NULL});
    PUSH(&plan.mounts, (struct mount_op){MOUNT_DEVPTS, MOUNT_CREATE, S_IFDIR, "/dev/pts", NULL, NULL});
    struct launched tree;
    launched_begin(&tree, around);
    struct start start = launched_start(&tree, &plan, around);
    *err = start.error;
    if (start.result != START_RUNNING) return false;
    while (launched_wait(&tree, NULL, 0).change != TREE_ENDED) continue;
    launched_end(&tree);
    return true;
}

void ns_probe(enum probe probe, struct capabilities *out) {
    struct error err = {0};
    int abi = landlock_abi(), failure = errno;
    PUSH(&out->facts, (struct fact){"landlock_abi", abi > 0 ? text_format("%d", abi) : "none"});
    PUSH(&out->facts, (struct fact){"launcher", launcher_path()});
    out->kernel_level = abi > 0 ? (unsigned)abi : 0;
    if (abi < 0 && failure == EOPNOTSUPP)
        out->unavailable =
            "Landlock is built in but turned off; add landlock to the kernel's lsm= boot parameter";
    else if (abi < ABI_REFER)
        out->unavailable =
            "Landlock ABI 2 is missing; use Linux 5.19 or later, outside any filter that blocks Landlock";
    else if (access(launcher_path(), X_OK) < 0)
        out->unavailable = text_format("cannot run %s: %s; install aasm whole, with make install",
                                       launcher_path(), strerror(errno));
    else if (probe == PROBE_THOROUGH && !rehearse(out->kernel_level, &(struct surroundings){0}, &err))
        out->unavailable = text_format("%s (%s)", cure_for(&err), err.text);
}

static const char *proxy_problem(const struct error *err) {
    return text_format("the proxy cannot start (%s)%s", err->text,
                       err->errnum == ENOENT ? "; install aasm whole, with make install" : "");
}

static void probe_broker(enum probe probe, struct capabilities *out) {
    struct network_spec bound = {.mode = NETWORK_PROXIED};
    struct error err = {0};
    PUSH(&bound.bindings, (struct binding){.host.name = "rehearsal.invalid"});
    bool works = probe == PROBE_QUICK ||
                 rehearse(out->kernel_level,
                          &(struct surroundings){.network = &bound, .trust = NEW(struct trust)}, &err);
    brokering_offer(out, works ? NULL : proxy_problem(&err));
    if (!works) out->gaps |= GAP_BROKER;
}

/* A live launch takes the best for granted. If that fails, the thorough probe finds what does work. */
void ns_probe_network(enum probe probe, const struct spec *spec, struct capabilities *out) {
    static const struct network_spec nothing_allowed = {.mode = NETWORK_PROXIED};
    struct error transparent = {0}, plain = {0};
    bool best =
        probe == PROBE_QUICK ||
        rehearse(out->kernel_level, &(struct surroundings){.network = &nothing_allowed, .transparent = true},
                 &transparent);
    bool works =
        best || rehearse(out->kernel_level, &(struct surroundings){.network = &nothing_allowed}, &plain);
    ns_network_offer(out, works ? NULL : proxy_problem(&plain));
    if (!spec || spec->network.bindings.count) probe_broker(probe, out);
    if (works && !best) ns_network_fall_back(out, transparent.text);
    PUSH(&out->facts, (struct fact){"network", way_out_tokens[best    ? WAY_TRANSPARENT
                                                              : works ? WAY_VARIABLES
                                                                      : WAY_CLOSED]});
}

/* The limits are too high to be reached: it is setting them that is tried. */
static bool rehearse_in_group(unsigned abi, const struct cgroup_site *site, unsigned wanted,
                              struct error *err) {
    unsigned tried = site->controllers & wanted;
    const struct group_limits limits = {tried & controller_bit(CONTROLLER_MEMORY) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_PIDS) ? INT64_MAX : 0,
                                        tried & controller_bit(CONTROLLER_CPU) ? INT64_MAX : 0};
    return rehearse(abi, &(struct surroundings){.ceilings = {.site = site, .group = limits}}, err);
}

void ns_probe_cgroup(enum probe probe, const struct spec *spec, struct capabilities *out) {
    const char *named = getenv("AASM_CGROUP_ROOT");
    struct error err;
    unsigned wanted = 0;
    if (!ceilings_want_cgroup(spec, &wanted)) return;
    struct cgroup_site *site = NEW(struct cgroup_site);
    *site = cgroup_site_find(named && *named ? named : NULL, wanted);
    out->cgroup = site;
    if (site->source && probe == PROBE_THOROUGH &&
        !rehearse_in_group(out->kernel_level, site, wanted, &err)) {
        *site = (struct cgroup_site){
            .problem =
                text_format("making one failed (%s); name another subtree in AASM_CGROUP_ROOT", err.text),
            .misnamed = site->source == CGROUP_NAMED,
            .failed = true};
        out->gaps |= GAP_CGROUP;
    }
    PUSH(&out->facts, (struct fact){"cgroup", site->path ? site->path : cgroup_source_tokens[site->source]});
}
