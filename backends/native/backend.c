#include "backends/native/backend.h"

#include "backends/common/egress.h"
#include "backends/linux/mediator/dispatch.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/sandbox.h"
#include "backends/linux/probe.h"
#include "backends/linux/seccomp/no_namespaces.h"
#include "backends/native/probe.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "base/version.h"
#include "netns/addresses.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

struct native {
    struct lodging lodging; /* first, so that each can be had from the other */
    struct mediator mediator;
    bool has_relay;
};

static struct execution *begin(bool live) {
    struct native *native = NEW(struct native);
    struct execution *execution = lodging_begin(&native->lodging);
    native->mediator.sockets.relay = (struct relay){.listener = -1, .fd_channel = -1};
    execution_begin(execution, live, true);
    return execution;
}

static void plan_sockets(struct native *native, const struct spec *spec, enum egress_mode egress) {
    const struct file_spec *files = &spec->files;
    struct sockets *sockets = &native->mediator.sockets;
    strings *environment = &native->lodging.execution.plan.environment;
    char text[ENDPOINT_TEXT_SIZE];
    sockets->landlock_holds_unix = native->lodging.execution.plan.landlock_abi >= ABI_RESOLVE_UNIX;
    sockets->network = native->lodging.execution.options.network;
    sockets->unix_roots = rules_texts(&files->sockets);
    sockets->unix_holes = rules_texts(&files->read_deny);
    PUSH(&sockets->unix_roots, native->lodging.rundir.path);
    EACH (rule, &files->write) PUSH(&sockets->unix_roots, rule->text);
    if (egress == EGRESS_DELEGATED) {
        sockets->standalone = spec->invocation.proxy;
        egress_announce(environment, endpoint_text(&spec->invocation.proxy, text));
    }
    if (egress != EGRESS_MEDIATED) return;
    egress_announce(environment, text_format(GATEWAY_V4 ":%d", PROXY_PORT));
    /* With no search list, resolvers would make one from the host's name. */
    environment_set(environment, "LOCALDOMAIN", ".");
    environment_set(environment, "RES_OPTIONS", "use-vc");
}

static bool prepare(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan, struct error *err) {
    struct native *native = (struct native *)execution;
    struct launch_plan *launch = &execution->plan;
    enum egress_mode egress = capabilities->egress_mode;
    execution_plan(execution, spec, capabilities, plan);
    launch->mediated = !(capabilities->missing_features & MISSING_LISTENER);
    bool unguarded = egress == EGRESS_SHARED || egress == EGRESS_TRANSPARENT;
    launch->denies_tcp = !unguarded;
    native->has_relay = egress == EGRESS_MEDIATED;
    launch->built_in_filter = native_filter(
        launch->built_in_filter,
        (struct filter_needs){launch->landlock_abi, launch->mediated, .shares_network = unguarded,
                              .untied = egress == EGRESS_DELEGATED &&
                                        !endpoint_is_loopback(&spec->invocation.proxy)});
    native->mediator.account = spec->invocation.account;
    if (!lodging_plan(&native->lodging, spec, capabilities, egress == EGRESS_MEDIATED, err)) return false;
    landlock_rules_plan_proc(&spec->files, launch);
    plan_sockets(native, spec, egress);
    return true;
}

void native_borrow_proxy(struct execution *execution, int channel, int fd_channel) {
    execution->plan.networked = false;
    execution->tree.proxy.channel = channel;
    execution->tree.proxy.ready = channel >= 0;
    ((struct native *)execution)->mediator.sockets.relay.fd_channel = fd_channel;
}

static bool furnish(void *argument, struct error *err) {
    struct native *native = argument;
    struct relay *relay = &native->mediator.sockets.relay;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0) return error_set(err, errno, "shield the supervisor");
    if (native->has_relay && (relay->listener = socket_serve_any_port(&relay->port)) < 0)
        return error_set(err, errno, "listen on loopback, for the way to the proxy");
    return lodging_furnish(&native->lodging, err);
}

static struct start spawn(struct execution *execution, const struct console *console,
                          struct chore meanwhile) {
    struct native *native = (struct native *)execution;
    struct launched *tree = &execution->tree;
    native->mediator.init = tree->launcher.pid;
    tree->listener.mediate = mediate;
    tree->listener.mediator = &native->mediator;
    execution->options.before_plan = (struct furnishing){furnish, native};
    struct start start = execution_spawn(execution, console, meanwhile);
    /* For the copies of the tree's sockets. Only now, so that no launcher inherits it. */
    struct rlimit files;
    if (start.result == START_RUNNING && getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* A copy, since an errand may outlast the gateway. Without one, no connection gets through. */
    if (tree->proxy.fd_channel >= 0)
        native->mediator.sockets.relay.fd_channel = fcntl(tree->proxy.fd_channel, F_DUPFD_CLOEXEC, 0);
    return start;
}

const struct backend native_backend = {
    .id = "aasm-native",
    .provenance = {AASM_VERSION, "built-in", "Apache-2.0", .conformant = true},
    .boundary = BOUNDARY_SHARED_KERNEL,
    .discover = native_discover,
    .narrow = native_narrow,
    .begin = begin,
    .prepare = prepare,
    .spawn = spawn,
    .wait = execution_wait,
    .order = execution_order,
    .terminate = lodging_terminate,
    .evidence = lodging_evidence,
};
