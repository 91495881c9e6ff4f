#include "backends/sandlock/backend.h"

#include "backends/common/egress.h"
#include "backends/linux/no_namespaces/sandbox.h"
#include "backends/linux/seccomp/no_namespaces.h"
#include "backends/sandlock/probe.h"
#include "backends/sandlock/program.h"
#include "base/fd.h"
#include "netns/sockets.h"

struct sandlock {
    struct lodging lodging; /* first, so that each can be had from the other */
    struct sandlock_orders orders;
};

/* Nothing can be started before the plan is known. */
static struct execution *begin(bool live) {
    struct execution *execution = lodging_begin(&NEW(struct sandlock)->lodging);
    (void)live;
    execution_begin(execution, false, true);
    return execution;
}

static void plan_network(struct sandlock *sandlock, const struct spec *spec, enum egress_mode egress) {
    strings *destinations = &sandlock->orders.destinations;
    char text[ENDPOINT_TEXT_SIZE];
    sandlock->orders.shares_network = egress == EGRESS_SHARED;
    if (egress == EGRESS_DELEGATED) {
        PUSH(destinations, text_format("%s", endpoint_text(&spec->invocation.proxy, text)));
        egress_announce(&sandlock->lodging.execution.plan.environment, text);
    }
    if (egress != EGRESS_VARIABLES) return;
    EACH (port, &spec->network.host_ports) {
        PUSH(destinations, text_format("127.0.0.1:%u", *port));
        PUSH(destinations, text_format("[::1]:%u", *port));
    }
}

static bool prepare(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan, struct error *err) {
    struct sandlock *sandlock = (struct sandlock *)execution;
    struct launch_plan *launch = &execution->plan;
    execution_plan(execution, spec, capabilities, plan);

    launch->built_in_filter =
        native_filter(launch->built_in_filter,
                      (struct filter_needs){
                          launch->landlock_abi, .shares_network = capabilities->egress_mode == EGRESS_SHARED,
                          .wrapped = true, .untied = capabilities->egress_mode != EGRESS_CLOSED});
    sandlock->orders = (struct sandlock_orders){capabilities->provenance.source,
                                                .max_processes = plan_limit(plan, CONTROL_PIDS)};
    if (!lodging_plan(&sandlock->lodging, spec, capabilities, capabilities->egress_mode == EGRESS_VARIABLES,
                      err))
        return false;
    plan_network(sandlock, spec, capabilities->egress_mode);
    return true;
}

static int open_proxy_listener(struct sandlock *sandlock, struct error *err) {
    uint16_t port = 0;
    int proxy_listener = socket_serve_any_port(&port);
    if (proxy_listener < 0 && !error_set(err, errno, "listen on loopback, for the proxy")) return -1;
    const char *address = text_format("127.0.0.1:%u", port);
    PUSH(&sandlock->orders.destinations, address);
    egress_announce(&sandlock->lodging.execution.plan.environment, address);
    return proxy_listener;
}

static struct start spawn(struct execution *execution, const struct console *console,
                          struct chore meanwhile) {
    struct sandlock *sandlock = (struct sandlock *)execution;
    struct start failed = {.result = START_SETUP_FAILED, .terminal = -1};
    SCOPED_FD proxy_listener = execution->plan.networked ? open_proxy_listener(sandlock, &failed.error) : -1;
    if ((execution->plan.networked && proxy_listener < 0) ||
        !lodging_furnish(&sandlock->lodging, &failed.error))
        return failed;
    execution->options.proxy_listener = proxy_listener >= 0 ? &proxy_listener : NULL;
    struct start start = failed;
    /* It fails if a path vanishes before it is opened. Each further attempt names fewer. */
    for (size_t words = SIZE_MAX; start.result == START_SETUP_FAILED;
         words = execution->options.wrapper.count) {
        execution->options.wrapper = sandlock_command(&sandlock->orders, &execution->plan);
        if (execution->options.wrapper.count >= words) break;
        execution_begin(execution, true, true);
        start = execution_spawn(execution, console, meanwhile);
    }
    execution->options.proxy_listener = NULL;
    return start;
}

const struct backend sandlock_backend = {
    .id = "sandlock",
    .provenance = {.version = "unknown", .source = "not found", .license = "Apache-2.0"},
    .boundary = BOUNDARY_SHARED_KERNEL,
    .discover = sandlock_discover,
    .narrow = sandlock_narrow,
    .begin = begin,
    .prepare = prepare,
    .spawn = spawn,
    .wait = execution_wait,
    .order = execution_order,
    .terminate = lodging_terminate,
    .evidence = lodging_evidence,
};
