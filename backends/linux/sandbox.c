#include "backends/linux/sandbox.h"

#include "backends/linux/exec.h"
#include "backends/linux/guard/views.h"
#include "backends/linux/host.h"
#include "backends/linux/seccomp/built_in.h"
#include "backends/linux/seccomp/policy_filter.h"
#include "backends/linux/verify.h"
#include "base/fd.h"

#include <sys/wait.h>

void linux_sandbox_init(struct linux_sandbox *sandbox, const struct backend *backend,
                        const struct sandbox_request *request) {
    *sandbox = (struct linux_sandbox){
        .base = {backend, -1, -1, -1}, .request = request, .launcher = LAUNCHER_NONE, .guard = GUARD_NONE};
}

void linux_sandbox_limit(struct linux_sandbox *sandbox, uint32_t resource, uint64_t value) {
    if (value) PUSH(&sandbox->plan.limits, (struct process_limit){resource, value});
}

bool linux_sandbox_plan(struct linux_sandbox *sandbox, unsigned rule_groups, struct error *err) {
    const struct sandbox_request *request = sandbox->request;
    const struct spec *spec = request->spec;
    const struct account *account = &spec->invocation.account;
    const struct ceilings *ceilings = &request->services->ceilings;
    struct launch_plan *plan = &sandbox->plan;
    const struct linux_host *host = linux_host_of(request->capabilities);
    if (!(host->missing_features & MISSING_LISTENER)) guard_plan(&sandbox->guard, spec, host->rundir_parent);
    rule_groups |= sandbox->guard.plan.rule_groups;
    if (spec_requirement(spec, CONTROL_NO_PROCESSES)) rule_groups |= RULE_GROUP(RULES_NO_PROCESSES);
    if (host->container.capabilities) rule_groups |= RULE_GROUP(RULES_CREDENTIALS);
    *plan = (struct launch_plan){
        .uid = account->uid,
        .gid = account->gid,
        .switch_account = account->switched,
        .capabilities = host->container.capabilities,
        .root_is_image = host->container.is_container,
        .landlock_abi = host->landlock_abi,
        .built_in_filter = built_in_filter(rule_groups),
        .filter_without_listener = built_in_filter_without_listener(rule_groups),
        .workdir = spec->workdir.path,
        .argv = spec->invocation.argv,
    };
    sandbox->mediator = (struct mediator){.rule_groups = rule_groups, .account = *account};
    if (!sandbox->untraced) sandbox->untraced = trace_obstacle(spec);
    EACH (entry, &spec->environment) PUSH(&plan->environment, *entry);
    launcher_plan_stdio(plan, &request->stdio);
    linux_sandbox_limit(sandbox, RLIMIT_NOFILE, ceilings->open_files);
    linux_sandbox_limit(sandbox, RLIMIT_FSIZE, ceilings->file_bytes);
    linux_sandbox_limit(sandbox, RLIMIT_CPU, ceilings->cpu_seconds_each);
    return policy_filter_compile(spec, request->plan, &plan->policy_filter, err);
}

bool linux_sandbox_spawn(struct linux_sandbox *sandbox, const char *flag, struct error *err) {
    strings flags = {0};
    if (flag) PUSH(&flags, flag);
    if (sandbox->request->services->ceilings.root) PUSH(&flags, IN_GROUP_ARGUMENT);
    return launcher_spawn(&sandbox->launcher, &sandbox->request->stdio, &flags, err);
}

bool linux_sandbox_send_cgroup(struct linux_sandbox *sandbox, struct error *err) {
    struct services *services = sandbox->request->services;
    if (!services->ceilings.root) return true;
    if (!services_create_cgroup(services, sandbox->launcher.process.pid, err)) return false;
    return launcher_send(&sandbox->launcher, MESSAGE_GROUP, 0, services->group.fd, err);
}

bool linux_sandbox_await_descriptors(struct linux_sandbox *sandbox, struct error *err) {
    struct launcher *launcher = &sandbox->launcher;
    if (!launcher_await(launcher, &launcher->init, err)) return false;
    if (sandbox->plan.terminal_fds && !launcher_await(launcher, &launcher->terminal, err)) return false;
    sandbox->base = (struct sandbox){sandbox->base.backend, launcher->init, launcher->channel,
                                     fd_take(&launcher->terminal)};
    return true;
}

bool linux_sandbox_verify(struct linux_sandbox *sandbox, unsigned namespaces, struct error *err) {
    struct launcher *launcher = &sandbox->launcher;
    struct expected_state expected;
    if (!verify_prepare(namespaces, &expected, err)) return false;
    if (!launcher_await(launcher, &launcher->program, err)) return false;
    if (!verify_program(launcher->program, &expected, &sandbox->plan, err)) {
        error_wrap(err, "check the program's process from outside");
        return launcher_prefer_its_failure(launcher, err);
    }
    sandbox->verified = true;
    sandbox->namespaces = namespaces;
    verify_report(&expected, sandbox->plan.capabilities, sandbox->request->plan, &sandbox->request->sink);
    return true;
}

/* If init ends without a message, it was killed, and the program with it. */
static void on_message(void *owner) {
    struct linux_sandbox *sandbox = owner;
    const struct event_sink *sink = &sandbox->request->sink;
    struct message message;
    SCOPED_FD none = -1;
    if (fd_receive(sandbox->launcher.channel, &message, sizeof message, &none) != sizeof message)
        message = (struct message){.kind = MESSAGE_EXITED, .value = W_EXITCODE(0, SIGKILL)};
    if (message.kind == MESSAGE_STOPPED) {
        event_emit(sink, (struct run_event){EVENT_STOPPED, .signal = WSTOPSIG(message.value)});
        return;
    }
    sandbox->last = message;
    loop_cancel(&sandbox->messages);
    event_emit(sink, (struct run_event){EVENT_EXITED, .exit = launcher_exit(&message)});
}

enum start_result linux_sandbox_start(struct sandbox *base, struct error *err) {
    struct linux_sandbox *sandbox = linux_sandbox_of(base);
    const struct sandbox_request *request = sandbox->request;
    if (!sandbox->verified) {
        error_set(err, 0, "the program's process was never checked, which is a bug");
        return START_SETUP_FAILED;
    }
    enum start_result result = launcher_release(&sandbox->launcher, err);
    if (result != START_RUNNING) return result;
    sandbox->started = true;
    loop_when_readable(request->loop, &sandbox->messages, sandbox->launcher.channel, on_message, sandbox);
    sandbox->mediator.listener = sandbox->launcher.listener;
    sandbox->mediator.sink = &request->sink;
    guard_serve(&sandbox->guard, sandbox->launcher.guard, &sandbox->mediator, request);
    return result;
}

void linux_sandbox_signal(struct sandbox *base, int signal, enum signal_target target) {
    static const enum message_kind kinds[] = {[SIGNAL_PROGRAM] = MESSAGE_SIGNAL_PROGRAM,
                                              [SIGNAL_PROCESS_GROUP] = MESSAGE_SIGNAL_GROUP,
                                              [SIGNAL_ALL] = MESSAGE_SIGNAL_ALL};
    launcher_post(base->control, kinds[target], signal);
}

void linux_sandbox_set_foreground(struct sandbox *base, bool foreground) {
    launcher_post(base->control, foreground ? MESSAGE_RESUME_FOREGROUND : MESSAGE_RESUME_BACKGROUND, SIGCONT);
}

void linux_sandbox_leave_loop(struct linux_sandbox *sandbox) {
    loop_cancel(&sandbox->messages);
    linux_execs_end(sandbox);
    guard_leave_loop(&sandbox->guard);
}

struct trace linux_sandbox_read_trace(const struct linux_sandbox *sandbox, int trace_buffer,
                                      struct trace_cursor *cursor) {
    return sandbox->untraced || trace_buffer < 0 ? (struct trace){.unavailable = sandbox->untraced}
                                                 : trace_read(trace_buffer, cursor);
}

void linux_sandbox_report(struct linux_sandbox *sandbox, const struct trace *trace) {
    event_emit(&sandbox->request->sink, (struct run_event){EVENT_TRACE, .trace = trace});
    guard_views_end(&sandbox->guard, &sandbox->request->sink);
}
