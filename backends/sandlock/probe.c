#include "backends/sandlock/probe.h"

#include "backends/common/egress.h"
#include "backends/common/narrow.h"
#include "backends/linux/guard/guard.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/limitations.h"
#include "backends/linux/seccomp/policy_filter.h"
#include "backends/sandlock/program.h"
#include "backends/sandlock/sandbox.h"
#include "base/os/landlock.h"
#include "base/path.h"

static void offer_ceilings(const struct spec *spec, struct capabilities *out) {
    static const struct cgroup_root none = {.problem =
                                                "Sandlock starts the job outside any; use another backend"};
    out->cgroup = &none;
    ceilings_offer(spec, out);
    capabilities_enforce(out, CONTROL_PIDS);
    if (spec && !spec_requirement(spec, CONTROL_PIDS)) return;
    out->controls[CONTROL_PIDS].support = SUPPORT_PARTIAL;
    notes_add(&out->limitations, DOMAIN_RESOURCE,
              "max_pids is Sandlock's count of processes: it leaves out threads, and nothing records that it "
              "was reached");
}

static void offer_network(const struct trial *trial, const struct spec *spec, struct capabilities *out) {
    if (spec && spec->network.mode == NETWORK_SHARED) return;
    if (!spec || spec->network.mode == NETWORK_PROXIED) {
        bool works = trial_proxy(trial, spec, EGRESS_VARIABLES);
        PUSH(&out->facts,
             (struct fact){"network", egress_mode_tokens[works ? EGRESS_VARIABLES : EGRESS_CLOSED]});
        trust_offer_brokering(out,
                              "the run's proxy listens on the host's loopback, where other users could spend "
                              "the secret; use another backend");
    } else if (spec->network.mode == NETWORK_DELEGATED) {
        egress_offer(out, NULL);
        trust_offer_brokering(out, NULL);
    }
    capabilities_enforce(out, CONTROL_OTHER_PROXY);
    capabilities_withhold(out, CONTROL_PUBLISH,
                          "Sandlock cannot keep a server to loopback; use another backend");
    capabilities_limit(out, DOMAIN_EGRESS,
                       "the job cannot serve TCP, even to itself, and there is no UDP. With a network it "
                       "cannot listen on a Unix socket either");
}

void sandlock_probe(const struct backend *self, enum probe probe, const struct spec *spec,
                    struct capabilities *out) {
    struct trial trial = {self, probe, .create = sandlock_create_trial};
    struct error err = {0};
    if (!sandlock_find(spec, out)) return;
    if (!trial_begin(&trial, out) || !limitations_find_rundir_parent(out)) return;
    linux_host_of(out)->missing_features |= MISSING_LISTENER;
    if (access(sandlock_launcher_path(), X_OK) < 0)
        out->unavailable =
            text_format("cannot run %s; install aasm whole, with make install", sandlock_launcher_path());
    else if (linux_host_of(out)->landlock_abi < ABI_SCOPES)
        out->unavailable = "Sandlock needs Landlock ABI 6; use Linux 6.12 or later";
    else if (spec && spec->invocation.account.switched)
        out->unavailable = "Sandlock would act for the job as root; drop --user, or use another backend";
    else if (!trial_launch(&trial, &err))
        out->unavailable = text_format("it cannot start here, as inside another sandbox (%s)", err.text);
    if (out->unavailable) return;
    capabilities_offer_closed(out);
    offer_network(&trial, spec, out);
    offer_ceilings(spec, out);
    limitations_add(out);
    capabilities_limit(out, DOMAIN_IPC,
                       "a job that is left when both aasm and its init are killed runs on, still confined");
    capabilities_limit(
        out, DOMAIN_IPC,
        "a Unix socket inside a file grant is reachable if that is writable; none is by a relative path");
    notes_add(&out->limitations, DOMAIN_SYSCALL,
              "Sandlock holds the seccomp listener, so refused calls are not recorded; it also refuses "
              "ptrace, new terminals and PR_SET_DUMPABLE");
}

void sandlock_narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities) {
    enum network_mode mode = spec->network.mode;
    (void)self;
    narrow_common(spec, capabilities);
    policy_filter_narrow(spec, capabilities);
    guard_narrow_unmediated(&spec->files, false, "that needs the seccomp listener, which Sandlock holds",
                            capabilities);
    limitations_narrow(spec, capabilities);
    if (landlock_rules_split_a_grant(&spec->files, false))
        notes_add(&capabilities->limitations, DOMAIN_READ,
                  "a granted directory that holds something hidden cannot be listed, and what is created in "
                  "it during the run cannot be read");
    notes_add(
        &capabilities->limitations, DOMAIN_READ,
        "the job always has Sandlock's view of /proc, which shows only its own processes, init among them");
    EACH (rule, &spec->files.read_deny)
        if (path_within(rule->text, "/proc"))
            capabilities_withhold(capabilities, CONTROL_READ_DENY,
                                  "Sandlock serves /proc itself, and no part of it can be hidden");
    if (spec->invocation.fail_on_denial)
        capabilities_withhold(capabilities, CONTROL_SYSCALLS_BUILT_IN,
                              "--fail-on-denial cannot see the calls and connections that Sandlock refuses; "
                              "drop it, or use another backend");
    if (mode == NETWORK_SHARED) capabilities->egress_mode = EGRESS_SHARED;
    if (mode == NETWORK_DELEGATED) capabilities->egress_mode = EGRESS_DELEGATED;
    if (mode == NETWORK_PROXIED && !(linux_host_of(capabilities)->missing_features & MISSING_PROXY)) {
        capabilities->egress_mode = EGRESS_VARIABLES;
        capabilities_limit(
            capabilities, DOMAIN_EGRESS,
            "only clients that honour HTTPS_PROXY and HTTP_PROXY have a network; other connections are "
            "refused unrecorded, and other users of the host can reach the run's proxy");
    }
    egress_narrow(&spec->network, capabilities);
}
