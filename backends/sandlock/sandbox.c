#include "backends/sandlock/sandbox.h"

#include "backends/common/egress.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/run_files.h"
#include "backends/sandlock/program.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "netns/sockets.h"
#include "policy/host/system_directories.h"

static struct sandlock_options options_of(const struct sandbox_request *request) {
    return (struct sandlock_options){.program = request->capabilities->provenance.source,
                                     .shares_network = request->services->egress_mode == EGRESS_SHARED,
                                     .max_processes = request->services->ceilings.processes};
}

/* Sandlock decides where a TCP socket may connect. It cannot keep a server to loopback. */
static unsigned rule_groups(enum egress_mode mode) {
    if (mode == EGRESS_SHARED) return 0;
    return RULE_GROUP(RULES_TCP_ONLY) |
           (mode == EGRESS_CLOSED ? RULE_GROUP(RULES_TCP_DENIED) : RULE_GROUP(RULES_NO_LISTEN));
}

static void plan_destinations(struct linux_sandbox *sandbox, struct sandlock_options *options) {
    const struct spec *spec = sandbox->request->spec;
    enum egress_mode mode = sandbox->request->services->egress_mode;
    char text[ENDPOINT_TEXT_SIZE];
    if (mode == EGRESS_DELEGATED) {
        PUSH(&options->destinations, text_format("%s", endpoint_text(&spec->invocation.proxy, text)));
        egress_announce(&sandbox->plan.environment, text);
    }
    if (mode != EGRESS_VARIABLES) return;
    EACH (port, &spec->network.host_ports) {
        PUSH(&options->destinations, text_format("127.0.0.1:%u", *port));
        PUSH(&options->destinations, text_format("[::1]:%u", *port));
    }
}

static bool plan(struct subreaper_sandbox *sandbox, struct error *err) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    if (!subreaper_sandbox_plan(sandbox, rule_groups(shared->request->services->egress_mode), err))
        return false;
    /* Sandlock serves some files itself. */
    EACH (rule, &shared->plan.rules) rule->rights |= RULE_IF_GOVERNED;
    return true;
}

bool sandlock_check(const struct backend *self, const struct sandbox_request *request, struct error *err) {
    struct subreaper_sandbox sandbox = {0};
    subreaper_sandbox_init(&sandbox, self, request);
    return plan(&sandbox, err);
}

/* The proxy listens on the host's loopback, and Sandlock lets the program connect there. */
static bool connect_proxy(struct linux_sandbox *sandbox, struct sandlock_options *options,
                          struct error *err) {
    struct services *services = sandbox->request->services;
    uint16_t port = 0;
    if (!services->proxy) return true;
    SCOPED_FD listener = socket_serve_any_port(&port);
    if (listener < 0) return error_set(err, errno, "listen on loopback, for the proxy");
    const char *address = text_format("127.0.0.1:%u", port);
    PUSH(&options->destinations, address);
    egress_announce(&sandbox->plan.environment, address);
    return services_await_trust(services, err) &&
           proxy_client_add_listener(services->proxy, LISTENER_EXPLICIT, listener, err);
}

static bool spawn_sandlock(struct launcher *launcher, const strings *argv, struct error *err) {
    SCOPED_FD channel = -1;
    if (!subreaper_sandbox_adopt_orphans(err) || !launcher_open_channel(launcher, &channel, err))
        return false;
    const struct spawn_fd fds[] = {
        {channel, STDIN_FILENO}, {channel, STDOUT_FILENO}, {STDERR_FILENO, STDERR_FILENO}};
    /* No parent-death signal: if we die, init has to outlive us to kill the program. */
    const struct spawn request = {argv->items[0], argv->items, .fds = fds, .fd_count = COUNT(fds),
                                  .flags = SPAWN_SETSID};
    return spawn(&request, &launcher->process, err);
}

static bool launch(struct linux_sandbox *sandbox, const strings *argv, struct error *err) {
    struct launcher *launcher = &sandbox->launcher;
    if (!spawn_sandlock(launcher, argv, err) || !launcher_send_plan(launcher, &sandbox->plan, err))
        return false;
    EACH (fd, &sandbox->request->stdio.fds)
        if (!launcher_send(launcher, MESSAGE_DESCRIPTOR, fd->theirs, fd->ours, err)) return false;
    return linux_sandbox_verify(sandbox, 0, err) && linux_sandbox_await_descriptors(sandbox, err);
}

/* Sandlock fails if a path vanishes before it has opened it. So a launch is tried again while the command
 * gets shorter. */
static bool launch_until_paths_settle(struct subreaper_sandbox *sandbox,
                                      const struct sandlock_options *options, struct error *err) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    strings argv = sandlock_command(options, &shared->plan);
    while (!launch(shared, &argv, err)) {
        const strings shorter = sandlock_command(options, &shared->plan);
        if (shorter.count >= argv.count) return false;
        argv = shorter;
        subreaper_sandbox_kill(&shared->base);
        subreaper_sandbox_reap(sandbox, &(struct rusage){0});
        launcher_close(&shared->launcher);
    }
    return true;
}

bool sandlock_create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                     struct error *err) {
    struct subreaper_sandbox *sandbox = NEW(struct subreaper_sandbox);
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    struct sandlock_options options = options_of(request);
    subreaper_sandbox_init(sandbox, self, request);
    *out = &shared->base;
    if (!subreaper_sandbox_make_rundir(sandbox, err) || !plan(sandbox, err)) return false;
    plan_destinations(shared, &options);
    if (!connect_proxy(shared, &options, err) || !run_files_create(sandbox, err)) return false;
    return launch_until_paths_settle(sandbox, &options, err);
}

bool sandlock_create_trial(const struct trial *trial, const struct sandbox_request *request,
                           struct sandbox **out, struct error *err) {
    struct subreaper_sandbox *sandbox = NEW(struct subreaper_sandbox);
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    struct sandlock_options options = options_of(request);
    struct launch_plan libraries = {0};
    subreaper_sandbox_init(sandbox, trial->backend, request);
    shared->plan = trial->plan;
    *out = &shared->base;
    if (!connect_proxy(shared, &options, err)) return false;
    /* The launcher may be linked dynamically. */
    for (const char *const *directory = system_directories; *directory; directory++)
        landlock_rules_allow(&libraries, *directory, S_IFDIR, RIGHTS_READ);
    const strings argv = sandlock_command(&options, &libraries);
    return launch(shared, &argv, err);
}
