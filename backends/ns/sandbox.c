#include "backends/ns/sandbox.h"

#include "backends/common/kept_files.h"
#include "backends/linux/guard/views.h"
#include "base/fd.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    ALWAYS_NEW = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP
};

struct ns_sandbox *ns_sandbox_new(const struct backend *backend, const struct sandbox_request *request) {
    struct ns_sandbox *sandbox = NEW(struct ns_sandbox);
    linux_sandbox_init(&sandbox->linux_sandbox, backend, request);
    sandbox->watch = MOUNT_WATCH_OF(&sandbox->linux_sandbox);
    return sandbox;
}

static struct mount_watch *watch_of(struct linux_sandbox *sandbox) {
    return &CONTAINER_OF(sandbox, struct ns_sandbox, linux_sandbox)->watch;
}

static bool shares_network(const struct linux_sandbox *sandbox) {
    return sandbox->request->services->egress_mode == EGRESS_SHARED;
}

bool ns_spawn(struct linux_sandbox *sandbox, struct error *err) {
    return linux_sandbox_spawn(sandbox, shares_network(sandbox) ? SHARE_NETWORK_ARGUMENT : NULL, err) &&
           linux_sandbox_send_cgroup(sandbox, err);
}

static bool connect_proxy(struct linux_sandbox *sandbox, struct error *err) {
    struct services *services = sandbox->request->services;
    struct launcher *launcher = &sandbox->launcher;
    bool transparent = services->egress_mode == EGRESS_TRANSPARENT;
    if (!launcher_await(launcher, &launcher->network, err)) return false;
    if (!proxy_client_attach(services->proxy, &services->network, launcher->network, transparent, err))
        return launcher_prefer_its_failure(launcher, err);
    return launcher_send(launcher, MESSAGE_NETWORK_UP, 0, -1, err);
}

bool ns_build(struct linux_sandbox *sandbox, struct error *err) {
    struct services *services = sandbox->request->services;
    sandbox->plan.networked = services->proxy != NULL;
    guard_plan_views(&sandbox->guard);
    sandbox->plan.guard.views = sandbox->guard.plan.views;
    if (!services_await_trust(services, err)) return false;
    if (!launcher_send_plan(&sandbox->launcher, &sandbox->plan, err)) return false;
    if (services->proxy && !connect_proxy(sandbox, err)) return false;
    return linux_sandbox_await_descriptors(sandbox, err);
}

static bool restore_views(struct linux_sandbox *sandbox, struct error *err) {
    struct launcher *launcher = &sandbox->launcher;
    if (!launcher_await(launcher, &launcher->mounts, err)) return false;
    SCOPED_FD mounts = fd_take(&launcher->mounts);
    return guard_views_restore(&sandbox->guard, mounts, err);
}

enum start_result ns_start(struct sandbox *base, struct error *err) {
    struct linux_sandbox *sandbox = linux_sandbox_of(base);
    if (!linux_sandbox_verify(sandbox, ALWAYS_NEW | (shares_network(sandbox) ? 0 : CLONE_NEWNET), err))
        return START_SETUP_FAILED;
    if (sandbox->plan.guard.views.count && !restore_views(sandbox, err)) return START_SETUP_FAILED;
    /* Until it is reaped, the launcher counts against RLIMIT_NPROC in the sandbox's user namespace. */
    process_wait(&sandbox->launcher.process, NULL);
    enum start_result result = linux_sandbox_start(base, err);
    /* With no file mediator, protected paths are held by mounts, which a later one could cover. */
    if (result == START_RUNNING && sandbox->guard.spec) mount_watch_start(watch_of(sandbox));
    return result;
}

bool ns_create_trial(const struct trial *trial, const struct sandbox_request *request, struct sandbox **out,
                     struct error *err) {
    struct linux_sandbox *sandbox = &ns_sandbox_new(trial->backend, request)->linux_sandbox;
    sandbox->plan = trial->plan;
    *out = &sandbox->base;
    return ns_spawn(sandbox, err) && ns_build(sandbox, err);
}

/* The kernel kills the rest of a PID namespace with its init. */
void ns_kill(struct sandbox *base) { pidfd_signal(linux_sandbox_of(base)->launcher.init, SIGKILL); }

/* Init is our child, by CLONE_PARENT. It can be reaped only once its PID namespace is empty. */
static void reap_init(struct linux_sandbox *sandbox, struct rusage *usage) {
    struct launcher *launcher = &sandbox->launcher;
    launcher_cancel(launcher);
    ns_kill(&sandbox->base);
    process_wait(&launcher->process, NULL);
    if (launcher->init >= 0)
        TEMP_FAILURE_RETRY(
            syscall(SYS_waitid, P_PIDFD, launcher->init, &(siginfo_t){0}, WEXITED | __WALL, usage));
    fd_drop(&launcher->init);
}

static void keep_files(struct linux_sandbox *sandbox) {
    const struct launch_plan *plan = &sandbox->plan;
    private_directories directories = {0};
    SCOPED_FD tmpfs = fd_take(&sandbox->launcher.tmpfs);
    EACH (op, &plan->mounts)
        if (mount_op_is_scratch(op))
            PUSH(&directories, (struct private_directory){op->path, tmpfs, launch_plan_node_name(plan, op)});
    if (tmpfs >= 0 && directories.count && sandbox->started)
        kept_files_collect(sandbox->request->spec, &directories, &sandbox->request->sink);
}

struct trace ns_read_trace(struct sandbox *base, struct trace_cursor *cursor) {
    const struct linux_sandbox *sandbox = linux_sandbox_of(base);
    return linux_sandbox_read_trace(sandbox, sandbox->launcher.trace_buffer, cursor);
}

/* If only init is left, the program cannot run, so the wait for the kernel's unmounting is put off. */
void ns_stop(struct sandbox *base, struct rusage *usage) {
    struct linux_sandbox *sandbox = linux_sandbox_of(base);
    linux_sandbox_leave_loop(sandbox);
    mount_watch_close(watch_of(sandbox));
    if (sandbox->last.alone)
        *usage = sandbox->last.usage;
    else
        reap_init(sandbox, usage);
    keep_files(sandbox);
    const struct trace trace = ns_read_trace(base, NULL);
    linux_sandbox_report(sandbox, &trace);
}

void ns_destroy(struct sandbox *base) {
    struct linux_sandbox *sandbox = linux_sandbox_of(base);
    mount_watch_close(watch_of(sandbox));
    reap_init(sandbox, NULL);
    launcher_close(&sandbox->launcher);
}
