#include "backends/linux/no_namespaces/sandbox.h"

#include "backends/common/kept_files.h"
#include "backends/linux/host.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/no_namespaces/private_paths.h"
#include "backends/linux/no_namespaces/run_files.h"
#include "backends/linux/seccomp/credentials.h"
#include "base/fd.h"
#include "base/os/descendants.h"
#include "base/os/proc.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

void subreaper_sandbox_init(struct subreaper_sandbox *sandbox, const struct backend *backend,
                            const struct sandbox_request *request) {
    linux_sandbox_init(&sandbox->linux_sandbox, backend, request);
    sandbox->rundir.fd = sandbox->trace_buffer = sandbox->cache_links.cache = -1;
}

static void name_rundir(struct subreaper_sandbox *sandbox) {
    const struct sandbox_request *request = sandbox->linux_sandbox.request;
    sandbox->rundir = rundir_name(linux_host_of(request->capabilities)->rundir_parent,
                                  request->spec->workdir.path, &request->spec->invocation.account);
    sandbox->rundir.has_many_users =
        linux_host_of(request->capabilities)->container.capabilities & CAPABILITY_BIT(CAP_SETUID);
}

bool subreaper_sandbox_make_rundir(struct subreaper_sandbox *sandbox, struct error *err) {
    name_rundir(sandbox);
    return rundir_create(&sandbox->rundir, err);
}

bool subreaper_sandbox_plan(struct subreaper_sandbox *sandbox, unsigned rule_groups, struct error *err) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    const struct spec *spec = shared->request->spec;
    bool mediated = !(linux_host_of(shared->request->capabilities)->missing_features & MISSING_LISTENER);
    rule_groups |=
        RULE_GROUP(RULES_HOST_NAMESPACES) | (mediated ? private_paths_rule_groups(&spec->files) : 0);
    if (linux_host_of(shared->request->capabilities)->notifies_execve)
        rule_groups |= RULE_GROUP(RULES_EXECVE);
    if (!linux_host_of(shared->request->capabilities)->container.has_own_ipc)
        rule_groups |= RULE_GROUP(RULES_HOST_IPC);
    if (!linux_sandbox_plan(shared, rule_groups, err)) return false;
    if (!sandbox->rundir.path) name_rundir(sandbox);
    if (mediated) shared->guard.plan.rule_groups = shared->mediator.rule_groups;
    shared->guard.plan.rundir = sandbox->rundir.path;
    bool traps_reads = shared->guard.plan.rule_groups & RULE_GROUP(RULES_FILE_READS);
    if (!landlock_rules_plan(spec, &sandbox->rundir, traps_reads, &shared->plan, err)) return false;
    run_files_plan(sandbox);
    if (mediated) private_paths_plan(sandbox);
    guard_complete_plan(&shared->guard, &shared->plan);
    return true;
}

bool subreaper_sandbox_adopt_orphans(struct error *err) {
    return prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0 || error_set(err, errno, "become a subreaper");
}

/* With no PID namespace it is init that has to kill the other processes, which it does when its channel ends.
 * The program may have stopped it. */
void subreaper_sandbox_kill(struct sandbox *base) {
    const struct launcher *launcher = &linux_sandbox_of(base)->launcher;
    bool shut_down = shutdown(launcher->channel, SHUT_WR) == 0;
    pidfd_signal(launcher->init, shut_down ? SIGCONT : SIGKILL);
}

struct orphan_test {
    long our_filters;
    pid_t proxy;
    bool needs_owner; /* a signal reaches it only from its own user */
};

/* We may have other children, such as those of a shell that executed us. Of those, only the proxy has a
 * seccomp filter that we lack. */
static bool is_orphan_of_sandbox(pid_t pid, void *argument) {
    const struct orphan_test *test = argument;
    return pid != test->proxy && proc_field(pid, "status", "Seccomp_filters:", 10) > test->our_filters &&
           (!test->needs_owner || credentials_assume_owner_of(pid));
}

void subreaper_sandbox_reap(struct subreaper_sandbox *sandbox, struct rusage *usage) {
    struct linux_sandbox *shared = &sandbox->linux_sandbox;
    const struct proxy_client *proxy = shared->request->services->proxy;
    launcher_cancel(&shared->launcher);
    process_wait(&shared->launcher.process, usage);
    if (shared->last.alone) {
        *usage = shared->last.usage;
        return;
    }
    struct credentials own;
    struct orphan_test test = {
        proc_field(getpid(), "status", "Seccomp_filters:", 10), proxy ? proxy->proxy.pid : 0,
        capabilities_outrun_signals(shared->plan.capabilities) && credentials_own(&own)};
    if (test.our_filters >= 0) descendants_end(is_orphan_of_sandbox, &test);
    if (test.needs_owner) credentials_restore(&own);
}

static void keep_files(const struct subreaper_sandbox *sandbox) {
    const struct sandbox_request *request = sandbox->linux_sandbox.request;
    if (!sandbox->linux_sandbox.started || !sandbox->real_home) return;
    SCOPED_FD home = openat(sandbox->rundir.fd, "home", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (home >= 0) kept_files_collect_home(request->spec, home, &request->sink);
}

struct trace subreaper_sandbox_read_trace(struct sandbox *base, struct trace_cursor *cursor) {
    const struct subreaper_sandbox *sandbox = subreaper_sandbox_of(base);
    struct trace trace = linux_sandbox_read_trace(&sandbox->linux_sandbox, sandbox->trace_buffer, cursor);
    run_files_translate(sandbox, &trace);
    return trace;
}

void subreaper_sandbox_stop(struct sandbox *base, struct rusage *usage) {
    struct subreaper_sandbox *sandbox = subreaper_sandbox_of(base);
    linux_sandbox_leave_loop(&sandbox->linux_sandbox);
    subreaper_sandbox_reap(sandbox, usage);
    keep_files(sandbox);
    const struct trace trace = subreaper_sandbox_read_trace(base, NULL);
    linux_sandbox_report(&sandbox->linux_sandbox, &trace);
}

void subreaper_sandbox_destroy(struct sandbox *base) {
    struct subreaper_sandbox *sandbox = subreaper_sandbox_of(base);
    launcher_close(&sandbox->linux_sandbox.launcher);
    rundir_remove(&sandbox->rundir);
    cache_links_remove(&sandbox->cache_links, sandbox->linux_sandbox.request->spec);
    fd_drop(&sandbox->trace_buffer);
}
