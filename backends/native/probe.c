#include "backends/native/probe.h"

#include "backends/common/egress.h"
#include "backends/common/narrow.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/unenforceable.h"
#include "backends/linux/probe.h"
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
    unsigned abi = out->landlock_abi;
    bool mediated = !(out->missing_features & MISSING_LISTENER);
    capabilities_limit(out, DOMAIN_IPC,
                       "with no PID namespace, the ids of other processes are visible; and a tree that is "
                       "left when both aasm and its init are killed runs on, still confined");
    if (abi < ABI_RESOLVE_UNIX)
        capabilities_limit(
            out, DOMAIN_IPC,
            mediated ? "before Landlock ABI 9, a Unix socket inside a file grant is reachable if that is "
                       "writable, and Unix datagram sockets cannot be made"
                     : "before Landlock ABI 9, with no seccomp listener, no socket can be connected");
    if (abi < ABI_SCOPES && !mediated)
        capabilities_withhold(out, CONTROL_IPC,
                              "before Landlock ABI 6, only a seccomp listener can keep signals to the tree, "
                              "and there is none to be had");
}

static void probe_network(const struct trial *trial, const struct spec *spec, const char *problem,
                          struct capabilities *out) {
    capabilities_offer(out, CONTROL_OTHER_PROXY, problem);
    if (problem || (spec && spec->network.mode == NETWORK_DELEGATED)) {
        egress_offer(out, problem);
        brokering_offer(out, problem);
    } else if (!spec || spec->network.mode == NETWORK_PROXIED) {
        trial_proxy(trial, spec, false, out);
    }
    if (!spec || spec->network.mode == NETWORK_PROXIED)
        PUSH(&out->facts,
             (struct fact){"network",
                           egress_mode_tokens[out->missing_features & (MISSING_LISTENER | MISSING_PROXY)
                                                  ? EGRESS_CLOSED
                                                  : EGRESS_MEDIATED]});
    if (spec && spec->network.mode == NETWORK_SHARED) return;
    capabilities_limit(
        out, DOMAIN_EGRESS,
        problem ? "with no seccomp listener there is no TCP at all, not even to the tree's own servers"
                : "the tree's servers share the ports of the host's loopback, and any process there can "
                  "reach them; there is no UDP");
}

void native_discover(enum probe probe, const struct spec *spec, struct capabilities *out) {
    struct trial trial = {.probe = probe, .no_namespaces = true};
    struct error best = {0}, plain = {0};
    if (!trial_begin(&trial, out) || !landlock_rules_discover(out)) return;
    trial.plan.denies_tcp = trial.plan.mediated = true;
    if (!trial_launch(&trial, (struct launch_options){0}, &best)) {
        trial.plan.mediated = false;
        out->missing_features |= MISSING_LISTENER;
        if (!trial_launch(&trial, (struct launch_options){0}, &plain)) {
            out->unavailable = text_format("%s (%s)", cure_for(&plain), plain.text);
            return;
        }
    }
    capabilities_offer_closed(out);
    const char *problem = !(out->missing_features & MISSING_LISTENER) ? NULL
                          : best.errnum == EBUSY
                              ? "it needs the seccomp listener, which an outer sandbox holds; leave the "
                                "network to that one, with --no-proxy --allow-host '*'"
                              : text_format("the supervisor cannot connect the tree's sockets (%s); "
                                            "kernel.yama.ptrace_scope has to be 0 or 1",
                                            best.text);
    probe_network(&trial, spec, problem, out);
    trial_ceilings(&trial, spec, out);
    landlock_rules_limit(out);
    limit_ipc(out);
    if (!problem)
        notes_add(&out->limitations, DOMAIN_SYSCALL,
                  "PR_SET_DUMPABLE 0 succeeds and does nothing; and a socket that is bound before it "
                  "connects is replaced, losing its address, its options and any epoll registration");
}

static void narrow_network(const struct spec *spec, struct capabilities *capabilities) {
    const struct network_spec *network = &spec->network;
    bool mediated = !(capabilities->missing_features & MISSING_LISTENER),
         old = capabilities->landlock_abi < ABI_RESOLVE_UNIX;
    if (network->mode == NETWORK_SHARED) capabilities->egress_mode = EGRESS_SHARED;
    if (network->mode == NETWORK_PROXIED && mediated && !(capabilities->missing_features & MISSING_PROXY))
        capabilities->egress_mode = EGRESS_MEDIATED;
    if (network->mode == NETWORK_DELEGATED && mediated) capabilities->egress_mode = EGRESS_DELEGATED;
    if (old && network->mode == NETWORK_SHARED)
        capabilities_withhold(
            capabilities, CONTROL_IPC,
            "before Landlock ABI 9, sharing the host's network shares its Unix sockets too; drop --no-proxy");
    else if (old && !mediated && spec->files.sockets.count)
        capabilities_withhold(capabilities, CONTROL_IPC,
                              "before Landlock ABI 9, a socket can be granted only with the seccomp "
                              "listener, and there is none to be had");
    if (capabilities->egress_mode == EGRESS_MEDIATED)
        notes_add(&capabilities->limitations, DOMAIN_NAMES,
                  "names resolve only over TCP, as glibc's and Go's resolvers can; other clients have to "
                  "honour HTTPS_PROXY. So do those of a name in /etc/hosts, unless its address is allowed");
    egress_narrow(spec, capabilities);
    if (capabilities->egress_mode != EGRESS_DELEGATED) return;
    if (!endpoint_is_loopback(&spec->invocation.proxy)) {
        notes_add(&capabilities->limitations, DOMAIN_EGRESS,
                  "with a proxy that is not on loopback, the tree cannot listen on any socket");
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
    if (landlock_rules_split_a_grant(files))
        notes_add(&capabilities->limitations, DOMAIN_READ,
                  "the names in a hidden directory inside a grant can be listed, and what is created beside "
                  "it during the run cannot be read");
}

void native_narrow(const struct spec *spec, struct capabilities *capabilities) {
    narrow_alike(spec, capabilities);
    unenforceable_narrow(&spec->files, capabilities);
    landlock_rules_narrow(spec, capabilities);
    narrow_files(&spec->files, capabilities);
    narrow_network(spec, capabilities);
}
