#include "backends/linux/sandbox.h"

#include "backends/common/egress.h"
#include "backends/linux/seccomp/filters.h"
#include "backends/linux/verify.h"

void execution_begin(struct execution *execution, bool live, bool no_namespaces) {
    execution->live = live;
    execution->options.no_namespaces = no_namespaces;
    if (live) launched_begin(&execution->tree, &execution->options);
}

void execution_plan(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan) {
    const struct invocation *invocation = &spec->invocation;
    struct launch_plan *launch = &execution->plan;
    execution->negotiated = plan;
    *launch = (struct launch_plan){
        .uid = invocation->account.uid,
        .gid = invocation->account.gid,
        .switch_account = invocation->account.switched,
        .landlock_abi = capabilities->landlock_abi,
        .terminal_fds = invocation->terminal_fds,
        .built_in_filter = filters_built_in(spec_requirement(spec, CONTROL_NO_PROCESSES)),
        .workdir = spec->workdir.path,
        .argv = invocation->argv,
    };
    EACH (entry, &spec->environment) PUSH(&launch->environment, *entry);
    EACH (fd, &invocation->kept_fds) PUSH(&launch->kept_fds, (uint32_t)*fd);
}

bool execution_plan_proxy(struct execution *execution, const struct spec *spec, bool proxied,
                          struct error *err) {
    struct network_spec *network = memcpy(NEW(struct network_spec), &spec->network, sizeof *network);
    if (!plan_enforces(execution->negotiated, CONTROL_BROKERED)) network->bindings.count = 0;
    /* With no network namespace, such a port is the host's already. */
    if (execution->options.no_namespaces) network->published = (struct network_spec){0}.published;
    EACH (port, &spec->network.published)
        if (execution->options.no_namespaces && port->inside != port->outside)
            PUSH(&network->published, *port);
    execution->plan.networked = proxied;
    execution->options.network = network;
    execution->options.trust = network->bindings.count ? trust_gather(spec) : NULL;
    return proxied || spec->network.mode != NETWORK_PROXIED || !spec->invocation.fail_on_denial ||
           error_set(err, 0,
                     "--fail-on-denial needs the proxy, which cannot start; \"aasm doctor\" says why");
}

bool execution_plan_ceilings(struct execution *execution, const struct spec *spec,
                             const struct capabilities *capabilities, struct error *err) {
    if (!ceilings_check(spec, err)) return false;
    execution->options.ceilings = ceilings_apply(execution->negotiated, capabilities,
                                                 execution->options.no_namespaces, &execution->plan);
    /* The launcher that was started early is past the point at which it could join a cgroup. */
    if (execution->live && !launcher_suits(&execution->options)) {
        launched_end(&execution->tree);
        launched_begin(&execution->tree, &execution->options);
    }
    return true;
}

struct start execution_spawn(struct execution *execution, const struct console *console,
                             struct chore meanwhile) {
    struct launch_plan *plan = &execution->plan;
    if (plan->terminal_fds) {
        plan->foreground = console->foreground;
        plan->terminal_modes = (struct bytes){&console->modes, sizeof console->modes};
        plan->terminal_size = (struct bytes){&console->size, sizeof console->size};
    }
    execution->options.meanwhile = meanwhile;
    execution->running = execution->installed = true;
    struct start start = launched_start(&execution->tree, plan, &execution->options);
    execution->running = start.result == START_RUNNING;
    execution->installed = start.result != START_SETUP_FAILED;
    return start;
}

struct tree_event execution_wait(struct execution *execution, struct pollfd *others, size_t count) {
    struct tree_event event = launched_wait(&execution->tree, others, count);
    execution->running = event.change != TREE_ENDED;
    return event;
}

void execution_order(struct execution *execution, enum tree_order order, int signal) {
    launched_order(&execution->tree, order, signal);
}

void execution_terminate(struct execution *execution) {
    if (execution->live) launched_end(&execution->tree);
}

void execution_evidence(struct execution *execution, struct evidence *out) {
    if (!execution->installed) return;
    EACH (planned, &execution->negotiated->controls) {
        const struct control_info *control = &control_info[planned->requirement->control];
        if (planned->outcome >= OUTCOME_OBSERVED)
            PUSH(&out->records,
                 (struct record){EVIDENCE_INSTALLED, control->domain, CLAIM_UNMEASURED, control->name, NULL});
    }
    ceilings_evidence(&execution->options.ceilings, &execution->plan, &execution->tree.after, out);
    verify_evidence(execution->negotiated, execution->options.no_namespaces, out);
    out->trace =
        execution->untraced ? (struct trace){.unavailable = execution->untraced} : execution->tree.trace;
    egress_evidence(&execution->tree.proxy.log, out);
    listener_evidence(&execution->tree.listener, out);
    if (!execution->running) postchecks_run(&execution->checks, out);
}
