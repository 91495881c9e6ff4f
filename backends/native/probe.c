#include "backends/native/probe.h"

#include "backends/common/egress.h"
#include "backends/common/narrow.h"
#include "backends/linux/guard/guard.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/limitations.h"
#include "backends/linux/seccomp/policy_filter.h"
#include "backends/native/sandbox.h"
#include "base/os/landlock.h"

#include <errno.h>

static const char *cure_for(const struct error *err) {
    if (err->code == ERROR_DUMPABLE)
        return "an outer sandbox, such as Sandlock, forbids it to shield its init";
    return err->code == ERROR_PROC
               ? "it has to read /proc; inside another run, give that one --read /proc"
               : "the backend needs Linux 5.19 or later, and to be allowed Landlock and seccomp";
}

static void limit_ipc(struct capabilities *out) {
    unsigned abi = linux_host_of(out)->landlock_abi;
    bool mediated = !(linux_host_of(out)->missing_features & MISSING_LISTENER);
    capabilities_limit(out, DOMAIN_IPC,
                       "with no PID namespace, the ids of other processes are visible; and a job that is "
                       "left when both aasm and its init are killed runs on, still confined");
    if (abi < ABI_RESOLVE_UNIX)
        capabilities_limit(
            out, DOMAIN_IPC,
            mediated ? "before Landlock ABI 9, a Unix socket inside a file grant is reachable if that is "
                       "writable, unless /proc/net/unix gave its path at the launch; and Unix datagram "
                       "sockets cannot be made"
                     : "before Landlock ABI 9, with no seccomp listener, no socket can be connected");
    if (abi < ABI_SCOPES && !mediated)
        capabilities_withhold(out, CONTROL_IPC,
                              "before Landlock ABI 6, only a seccomp listener can keep signals to the job, "
                              "and there is none to be had");
}

static const char *listener_problem(const struct error *err) {
    if (err->errnum == EBUSY)
        return "it needs the seccomp listener, which an outer sandbox holds; leave the network to that one, "
               "with --no-proxy --allow-host '*'";
    return text_format(
        "the supervisor cannot connect the job's sockets (%s); kernel.yama.ptrace_scope has to be 0 or 1",
        err->text);
}

bool native_probe_launch(const struct backend *backend, enum probe probe, struct trial *trial,
                         struct capabilities *out) {
    struct error err = {0};
    *trial = (struct trial){backend, probe, .create = native_create_trial};
    if (!trial_begin(trial, out) || !limitations_find_rundir_parent(out)) return false;
    trial->plan.denied_tcp = NETWORK_RIGHT_CONNECT_TCP;
    trial->plan.mediated = true;
    if (!trial_launch(trial, &err)) {
        trial_give_up_mediation(trial, &err);
        linux_host_of(out)->listener_problem = listener_problem(&err);
        if (!trial_launch(trial, &err)) out->unavailable = text_format("%s (%s)", cure_for(&err), err.text);
    }
    if (!out->unavailable) capabilities_offer_closed(out);
    return !out->unavailable;
}

void native_limit_sockets(struct capabilities *out) {
    capabilities_limit(
        out, DOMAIN_EGRESS,
        linux_host_of(out)->listener_problem
            ? "with no seccomp listener there is no TCP at all, not even to the job's own servers"
            : "the job's servers share the ports of the host's loopback, and any process there can reach "
              "them; there is no UDP");
}

void native_probe_egress(const struct trial *trial, const struct spec *spec) {
    struct capabilities *out = trial->capabilities;
    const char *problem = linux_host_of(out)->listener_problem;
    enum network_mode mode = spec ? spec->network.mode : NETWORK_PROXIED;
    capabilities_offer(out, CONTROL_OTHER_PROXY, problem);
    if (problem || mode == NETWORK_DELEGATED) {
        egress_offer(out, problem);
        trust_offer_brokering(out, problem);
    }
    if (mode == NETWORK_PROXIED) {
        bool works = !problem && trial_proxy(trial, spec, EGRESS_MEDIATED);
        PUSH(&out->facts,
             (struct fact){"network", egress_mode_tokens[works ? EGRESS_MEDIATED : EGRESS_CLOSED]});
    }
    if (mode != NETWORK_SHARED) native_limit_sockets(out);
}

void native_add_limitations(struct capabilities *out) {
    limitations_add(out);
    limit_ipc(out);
    if (!linux_host_of(out)->listener_problem)
        notes_add(&out->limitations, DOMAIN_SYSCALL,
                  "PR_SET_DUMPABLE 0 succeeds and does nothing; and a socket that is bound before it "
                  "connects is replaced, losing its address, its options and any epoll registration");
}

static void narrow_unix_sockets(const struct spec *spec, struct capabilities *capabilities) {
    const struct linux_host *host = linux_host_of(capabilities);
    if (host->landlock_abi >= ABI_RESOLVE_UNIX) return;
    if (spec->network.mode == NETWORK_SHARED)
        capabilities_withhold(
            capabilities, CONTROL_IPC,
            "before Landlock ABI 9, sharing the host's network shares its Unix sockets too; drop --no-proxy");
    else if (host->listener_problem && spec->files.sockets.count)
        capabilities_withhold(capabilities, CONTROL_IPC,
                              "before Landlock ABI 9, a socket can be granted only with the seccomp "
                              "listener, and there is none to be had");
}

void native_narrow_egress(const struct spec *spec, struct capabilities *capabilities) {
    const struct network_spec *network = &spec->network;
    unsigned missing = linux_host_of(capabilities)->missing_features;
    if (network->mode == NETWORK_SHARED) capabilities->egress_mode = EGRESS_SHARED;
    if (network->mode == NETWORK_PROXIED && !(missing & (MISSING_LISTENER | MISSING_PROXY)))
        capabilities->egress_mode = EGRESS_MEDIATED;
    if (network->mode == NETWORK_DELEGATED && !(missing & MISSING_LISTENER))
        capabilities->egress_mode = EGRESS_DELEGATED;
    if (capabilities->egress_mode == EGRESS_MEDIATED)
        notes_add(&capabilities->limitations, DOMAIN_NAMES,
                  "names resolve only over TCP, as glibc's and Go's resolvers can; other clients have to "
                  "honour HTTPS_PROXY. So do those of a name in /etc/hosts, unless its address is allowed");
    egress_narrow(network, capabilities);
    if (capabilities->egress_mode != EGRESS_DELEGATED) return;
    if (!endpoint_is_loopback(&spec->invocation.proxy)) {
        notes_add(&capabilities->limitations, DOMAIN_EGRESS,
                  "with a proxy that is not on loopback, the job cannot listen on any socket");
        capabilities_withhold(capabilities, CONTROL_PUBLISH,
                              "it needs the proxy of --proxy to be on loopback");
    }
    EACH (port, &network->published)
        if (port->inside != port->outside)
            capabilities_withhold(capabilities, CONTROL_PUBLISH,
                                  "with --proxy, a port can be published only under its own number");
}

static void narrow_files(const struct file_spec *files, struct capabilities *capabilities) {
    if (landlock_rules_shows_processes(files))
        capabilities_limit(capabilities, DOMAIN_CREDENTIAL,
                           "the grant of /proc shows other processes' command lines, though not their "
                           "environment or memory");
    else
        notes_add(
            &capabilities->limitations, DOMAIN_READ,
            "only the program's first process can read its /proc/self; --read /proc lets the others too");
    bool is_mediated = !(linux_host_of(capabilities)->missing_features & MISSING_LISTENER);
    if (!is_mediated)
        guard_narrow_unmediated(files, false, linux_host_of(capabilities)->mediator_problem, capabilities);
    if (landlock_rules_split_a_grant(files, is_mediated && guard_traps_reads(files, false)))
        notes_add(&capabilities->limitations, DOMAIN_READ,
                  "the names in a hidden directory inside a grant can be listed, and what is created beside "
                  "it during the run cannot be read");
}

void native_narrow_local(const struct spec *spec, struct capabilities *capabilities) {
    narrow_common(spec, capabilities);
    policy_filter_narrow(spec, capabilities);
    limitations_narrow(spec, capabilities);
    narrow_files(&spec->files, capabilities);
    narrow_unix_sockets(spec, capabilities);
}
