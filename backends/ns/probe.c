#include "backends/ns/probe.h"

#include "backends/ns/sandbox.h"
#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/landlock.h"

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
        return text_format("AppArmor restricts user namespaces; as root, copy %s to /etc/apparmor.d, and "
                           "load it with apparmor_parser -r",
                           install_path("share/aasm/apparmor/aasm"));
    if (err->errnum == ENOSPC)
        return "a limit on namespaces is reached; raise the user.max_*_namespaces settings";
    if (err->code == ERROR_NAMESPACES)
        return "an outer sandbox, container or chroot forbids new namespaces; run aasm outside it, or allow "
               "them there";
    if (err->code == ERROR_PROC)
        return "parts of /proc are masked, as in a Docker container; start it with --security-opt "
               "systempaths=unconfined";
    return "the backend needs Linux 5.19 or later, and user namespaces in which it may mount";
}

static void limit_by_abi(struct capabilities *out) {
    unsigned abi = linux_host_of(out)->landlock_abi;
    if (abi < ABI_TRUNCATE)
        capabilities_limit(out, DOMAIN_WRITE, "before Landlock ABI 3, only the mounts stop truncation");
    if (abi < ABI_IOCTL_DEV)
        capabilities_limit(out, DOMAIN_WRITE,
                           "before Landlock ABI 5, only the mounts limit ioctls on devices");
    if (abi < ABI_SCOPES)
        notes_add(&out->limitations, DOMAIN_IPC,
                  "before Landlock ABI 6, only the namespaces scope signals and abstract sockets");
    if (abi < ABI_RESOLVE_UNIX)
        capabilities_limit(out, DOMAIN_IPC,
                           "before Landlock ABI 9, a Unix socket inside a file grant is reachable unless "
                           "/proc/net/unix gave its path at the launch");
}

static void probe_network(const struct trial *trial, const struct spec *spec, struct capabilities *out) {
    enum egress_mode mode = trial_proxy(trial, spec, EGRESS_TRANSPARENT) ? EGRESS_TRANSPARENT : EGRESS_CLOSED;
    if (linux_host_of(out)->missing_features & MISSING_TRANSPARENT) mode = EGRESS_VARIABLES;
    PUSH(&out->facts, (struct fact){"network", egress_mode_tokens[mode]});
}

static int do_nothing(void *unused) { return unused != NULL; }

/* The host's root is exempt from RLIMIT_NPROC, whatever its id in this namespace, so a fork is tried. */
static bool process_limit_binds(const struct spec *spec) {
    struct rlimit before;
    struct process child;
    struct error err;
    if (spec && spec->invocation.account.switched) return spec->invocation.account.uid != 0;
    if (getrlimit(RLIMIT_NPROC, &before) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){0, before.rlim_max}) < 0)
        return false;
    bool binds = !spawn(&(struct spawn){.function = do_nothing, .name = "aasm-probe"}, &child, &err) &&
                 err.errnum == EAGAIN;
    process_wait(&child, NULL);
    return setrlimit(RLIMIT_NPROC, &before) == 0 && binds;
}

/* RLIMIT_NPROC counts within a user namespace, so it can stand in for the pids controller. */
static void offer_process_limit(const struct spec *spec, struct capabilities *out) {
    bool asked = !spec || spec_requirement(spec, CONTROL_PIDS);
    if (!asked || out->controls[CONTROL_PIDS].support != SUPPORT_NONE || out->cgroup->misnamed) return;
    if (!process_limit_binds(spec)) {
        capabilities_withhold(
            out, CONTROL_PIDS,
            text_format("RLIMIT_NPROC does not bind root, so pass --user; or for a cgroup: %s",
                        out->cgroup->problem));
        return;
    }
    capabilities_enforce(out, CONTROL_PIDS);
    notes_add(
        &out->limitations, DOMAIN_RESOURCE,
        "max_pids is RLIMIT_NPROC in the job's own user namespace, so nothing records that it was reached");
}

void ns_probe(const struct backend *self, enum probe probe, const struct spec *spec,
              struct capabilities *out) {
    struct trial trial = {self, probe, .create = ns_create_trial};
    struct launch_plan *plan = &trial.plan;
    struct error err = {0};
    if (!trial_begin(&trial, out)) return;
    PUSH(&plan->mounts, (struct mount_op){MOUNT_PRIVATE, MOUNT_READ_ONLY, S_IFDIR | 0755, "/", NULL, NULL});
    PUSH(&plan->mounts, (struct mount_op){MOUNT_PROC, MOUNT_CREATE, S_IFDIR, "/proc", NULL, NULL});
    PUSH(&plan->mounts, (struct mount_op){MOUNT_DEVPTS, MOUNT_CREATE, S_IFDIR, "/dev/pts", NULL, NULL});
    plan->mediated = true;
    if (!trial_launch(&trial, &err)) {
        trial_give_up_mediation(&trial, &err);
        if (!trial_launch(&trial, &err)) out->unavailable = text_format("%s (%s)", cure_for(&err), err.text);
    }
    if (out->unavailable) return;
    capabilities_offer_closed(out);
    capabilities_withhold(out, CONTROL_OTHER_PROXY,
                          "this backend starts a proxy of its own; aasm-native can use another");
    if (!spec || spec->network.mode == NETWORK_PROXIED) probe_network(&trial, spec, out);
    trial_ceilings(&trial, spec);
    offer_process_limit(spec, out);
    capabilities_enforce(out, CONTROL_TMP_BYTES);
    limit_by_abi(out);
}
