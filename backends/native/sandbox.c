#include "backends/native/sandbox.h"

#include "backends/linux/host_sockets.h"
#include "backends/linux/mediator/sockets.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/run_files.h"
#include "backends/native/network.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <sys/prctl.h>

/* In a container with a veth to the proxy, as with the host's network, sockets need no rules of ours. */
static bool guards_sockets(enum egress_mode mode) {
    return mode != EGRESS_SHARED && mode != EGRESS_TRANSPARENT;
}

static unsigned socket_rule_groups(const struct sandbox_request *request, bool mediated) {
    unsigned groups = RULE_GROUP(RULES_TCP_ONLY) |
                      (mediated ? RULE_GROUP(RULES_TCP_MEDIATED) | RULE_GROUP(RULES_UDP_MEDIATED)
                                : RULE_GROUP(RULES_TCP_DENIED));
    /* A socket that can reach a remote proxy is not bound to loopback, and could serve other machines. */
    if (request->services->egress_mode == EGRESS_DELEGATED &&
        !endpoint_is_loopback(&request->spec->invocation.proxy))
        groups |= RULE_GROUP(RULES_NO_LISTEN);
    if (linux_host_of(request->capabilities)->landlock_abi < ABI_RESOLVE_UNIX)
        groups |= RULE_GROUP(RULES_UNIX_CONNECTED_ONLY) |
                  (mediated ? RULE_GROUP(RULES_UNIX_MEDIATED) : RULE_GROUP(RULES_NO_CONNECT));
    return groups;
}

static unsigned rule_groups(const struct sandbox_request *request, bool mediated) {
    unsigned groups =
        guards_sockets(request->services->egress_mode) ? socket_rule_groups(request, mediated) : 0;
    if (mediated) groups |= RULE_GROUP(RULES_STAY_DUMPABLE);
    if (mediated && linux_host_of(request->capabilities)->landlock_abi < ABI_SCOPES)
        groups |= RULE_GROUP(RULES_SIGNALS);
    else if (mediated && !linux_host_of(request->capabilities)->container.is_container)
        groups |= RULE_GROUP(RULES_EXEC_SIGNALS);
    return groups;
}

static struct sockets *plan_sockets(const struct subreaper_sandbox *sandbox) {
    const struct sandbox_request *request = sandbox->linux_sandbox.request;
    const struct file_spec *files = &request->spec->files;
    struct sockets *sockets = NEW(struct sockets);
    sockets->relay = (struct relay){.listener = -1, .fd_channel = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    sockets->landlock_holds_unix = sandbox->linux_sandbox.plan.landlock_abi >= ABI_RESOLVE_UNIX;
    sockets->table.inodes = NEW(struct listening_inodes);
    sockets->network = &request->services->ports;
    sockets->unix_allowed = rules_texts(&files->sockets);
    EACH (rule, &files->read_deny) PUSH(&sockets->unix_denied, rule_pattern(rule));
    EACH (rule, &files->read_deny_patterns) PUSH(&sockets->unix_denied, rule_pattern(rule));
    PUSH(&sockets->unix_allowed, sandbox->rundir.path);
    EACH (rule, &files->write) PUSH(&sockets->unix_allowed, rule->text);
    if (request->services->egress_mode == EGRESS_DELEGATED)
        sockets->standalone = request->spec->invocation.proxy;
    /* Otherwise the program could change the address after the check, and take the proxy's port. */
    sockets->landlock_denies_bind =
        sockets->standalone.port && sandbox->linux_sandbox.plan.landlock_abi >= ABI_TCP;
    return sockets;
}

/* Each descriptor stays open, so that no socket of the program's gets the same inode number. */
static bool note_host_sockets(const struct spec *spec, struct sockets *sockets, struct error *err) {
    strings paths = {0};
    if (!host_sockets_find(spec, &paths, err)) return false;
    EACH (path, &paths) {
        struct stat status;
        int file = fd_open_exact(AT_FDCWD, *path);
        if (file < 0 && errno == ENOENT) continue;
        if (file < 0 || fstat(file, &status) < 0) return error_set(err, errno, "%s", *path);
        PUSH(&sockets->unix_of_host, status);
    }
    return true;
}

static bool plan(struct subreaper_sandbox *sandbox, struct error *err) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    const struct sandbox_request *request = shared->request;
    bool mediated = !(linux_host_of(request->capabilities)->missing_features & MISSING_LISTENER);
    if (!subreaper_sandbox_plan(sandbox, rule_groups(request, mediated), err)) return false;
    shared->plan.mediated = mediated;
    shared->mediator.init = shared->launcher.process.pid;
    struct sockets *sockets = shared->mediator.sockets = plan_sockets(sandbox);
    if (guards_sockets(request->services->egress_mode)) shared->plan.denied_tcp = NETWORK_RIGHT_CONNECT_TCP;
    if (sockets->landlock_denies_bind) shared->plan.denied_tcp |= NETWORK_RIGHT_BIND_TCP;
    if (shared->mediator.rule_groups & RULE_GROUP(RULES_UNIX_MEDIATED) &&
        !note_host_sockets(request->spec, sockets, err))
        return false;
    landlock_rules_plan_proc(&request->spec->files, &shared->plan);
    native_network_announce(request, &shared->plan.environment);
    return true;
}

bool native_check(const struct backend *self, const struct sandbox_request *request, struct error *err) {
    struct subreaper_sandbox sandbox = {0};
    subreaper_sandbox_init(&sandbox, self, request);
    return plan(&sandbox, err);
}

static bool spawn_init(struct linux_sandbox *sandbox, struct error *err) {
    if (!subreaper_sandbox_adopt_orphans(err)) return false;
    if (!linux_sandbox_spawn(sandbox, SUBREAPER_ARGUMENT, err)) return false;
    return linux_sandbox_send_cgroup(sandbox, err);
}

static bool build(struct linux_sandbox *sandbox, struct error *err) {
    struct services *services = sandbox->request->services;
    if (!launcher_send_plan(&sandbox->launcher, &sandbox->plan, err)) return false;
    if (services->egress_mode == EGRESS_MEDIATED && !proxy_client_open_fd_channel(services->proxy, err))
        return false;
    return linux_sandbox_await_descriptors(sandbox, err) && linux_sandbox_verify(sandbox, 0, err);
}

bool native_create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err) {
    struct subreaper_sandbox *sandbox = NEW(struct subreaper_sandbox);
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    struct services *services = request->services;
    subreaper_sandbox_init(sandbox, self, request);
    *out = &shared->base;
    if (!spawn_init(shared, err) || !subreaper_sandbox_make_rundir(sandbox, err) || !plan(sandbox, err))
        return false;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0) return error_set(err, errno, "shield the supervisor");
    if (!services_await_trust(services, err) || !run_files_create(sandbox, err)) return false;
    if (!build(shared, err)) return false;
    if (!linux_host_of(request->capabilities)->container.is_container)
        services->network_hooks = &native_network_hooks;
    return services->egress_mode != EGRESS_MEDIATED ||
           native_network_open_relay(shared, services->proxy, err);
}

bool native_create_trial(const struct trial *trial, const struct sandbox_request *request,
                         struct sandbox **out, struct error *err) {
    struct subreaper_sandbox *sandbox = NEW(struct subreaper_sandbox);
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    subreaper_sandbox_init(sandbox, trial->backend, request);
    shared->plan = trial->plan;
    *out = &shared->base;
    return spawn_init(shared, err) && services_await_trust(request->services, err) && build(shared, err);
}

enum start_result native_start(struct sandbox *base, struct error *err) {
    struct rlimit files;
    enum start_result result = linux_sandbox_start(base, err);
    /* For the mediator's copies of the program's sockets. Only now, so that no launcher inherits it. */
    if (result == START_RUNNING && linux_sandbox_of(base)->mediator.sockets &&
        getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return result;
}
