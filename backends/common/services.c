#include "backends/common/services.h"

#include "backends/common/ceilings_evidence.h"
#include "backends/common/live_network.h"
#include "netns/login_store.h"

static bool needs_proxy(enum egress_mode mode) {
    return mode == EGRESS_TRANSPARENT || mode == EGRESS_VARIABLES || mode == EGRESS_MEDIATED;
}

/* A host whose rules cannot be held is closed. So is any address, which may serve that host too. */
static void close_ruled_hosts(struct network_spec *network) {
    host_patterns names = {0};
    EACH (pattern, &network->allowed)
        if (pattern->kind != HOST_RANGE) PUSH(&names, *pattern);
    network->allowed = names;
    network->denied.capacity = network->denied.count;
    EACH (rule, &network->rules) PUSH(&network->denied, rule->host);
    network->rules.count = 0;
}

struct network_spec services_network_for_proxy(const struct network_spec *wanted, enum egress_mode mode,
                                               const struct plan *plan) {
    struct network_spec network = *wanted;
    if (!plan_enforces(plan, CONTROL_BROKERED)) network.bindings.count = 0;
    if (network.rules.count && !plan_enforces(plan, CONTROL_REQUEST_RULES)) close_ruled_hosts(&network);
    network.published = (struct network_spec){0}.published;
    /* A mediated program listens on the host's loopback, so a port that keeps its number needs no relay. */
    EACH (port, &wanted->published)
        if (plan_enforces(plan, CONTROL_PUBLISH) &&
            (mode != EGRESS_MEDIATED || port->inside != port->outside))
            PUSH(&network.published, *port);
    return network;
}

bool services_plan(const struct spec *spec, const struct capabilities *capabilities, const struct plan *plan,
                   struct services *out, struct error *err) {
    enum egress_mode mode = capabilities->egress_mode;
    *out = (struct services){mode, services_network_for_proxy(&spec->network, mode, plan),
                             .ceilings = ceilings_of(plan, capabilities->cgroup),
                             .ports = {.valid_until = spec->network.valid_until,
                                       .host_ports = spec->network.host_ports,
                                       .published = spec->network.published}};
    out->network.resets_unreachable = capabilities->resets_unreachable;
    bool ends_tls =
        network_intercepts_any(&out->network) || (mode == EGRESS_DELEGATED && spec->secrets->authority);
    if (ends_tls && !trust_gather(spec, &out->trust, err)) return false;
    if (out->trust) out->network.roots = trust_roots_for_proxy(out->trust, &out->network);
    if (out->trust && spec->secrets->authority) trust_complete(out->trust, spec->secrets->authority);
    if (spec->invocation.fail_on_denial && spec->network.mode == NETWORK_PROXIED && !needs_proxy(mode))
        return error_set(err, 0,
                         "--fail-on-denial needs the proxy, which cannot start; \"aasm doctor\" says why");
    return ceilings_check(spec, err);
}

static void on_question(const struct services *services, const struct proxy_msg *message) {
    if (services->loop)
        event_emit(services->sink,
                   (struct run_event){EVENT_QUESTION, .question = {message->value, &message->question}});
}

static void on_proxy_failure(struct services *services, const char *how) {
    struct error failure;
    event_emit(services->sink, (struct run_event){EVENT_PROXY_FAILED, .text = how});
    error_set(&failure, 0, "aa-proxy %s, which leaves the run with no network; start it again", how);
    services_end_change(services, &failure);
}

static void on_proxy_message(void *owner, const struct proxy_msg *message) {
    struct services *services = owner;
    if (message->kind == PROXY_MSG_EVENT)
        event_emit(services->sink,
                   (struct run_event){EVENT_EGRESS, .egress = {message->value, &message->event}});
    else if (message->kind == PROXY_MSG_TOTALS)
        event_emit(services->sink, (struct run_event){EVENT_EGRESS_TOTALS, .totals = message->totals});
    else if (message->kind == PROXY_MSG_QUESTION)
        on_question(services, message);
    else if (message->kind == PROXY_MSG_APPLIED)
        services_end_change(services, NULL);
    else if (message->kind == PROXY_MSG_FAILED)
        on_proxy_failure(services, message->error.text);
}

static void on_login(void *owner, int pipe, size_t length) {
    const struct services *services = owner;
    const struct login_spec *login = &services->network.login;
    struct login_tokens tokens = {0};
    struct error err;
    if (!login_store_receive(login->store, pipe, length, &tokens, &err))
        event_emit(services->sink,
                   (struct run_event){
                       EVENT_WARNING,
                       .text = text_format(
                           "%s's new tokens could not be stored in %s: %s; if it is signed out, run: %s",
                           login->tool, login->store, err.text, login->sign_in_command)});
    if (tokens.is_unbrokered)
        event_emit(
            services->sink,
            (struct run_event){EVENT_SHORTFALL, .note = {DOMAIN_CREDENTIAL, login_unbrokered_text(login)}});
}

void services_adopt_proxy(struct services *services, struct proxy_client *proxy) {
    services->proxy = proxy;
    proxy->on_message = on_proxy_message;
    proxy->on_login = services->network.login.store ? on_login : NULL;
    proxy->owner = services;
}

bool services_start(struct services *services, struct proxy_client *shared, const struct event_sink *sink,
                    struct error *err) {
    services->sink = sink;
    services->own_proxy = PROXY_CLIENT_NONE;
    services->group = GROUP_NONE;
    services->watchdog = watchdog_prepare(&services->ceilings.time);
    if (!needs_proxy(services->egress_mode)) return true;
    if (!shared && !proxy_client_begin(&services->own_proxy, &services->network, err)) return false;
    services_adopt_proxy(services, shared ? shared : &services->own_proxy);
    return true;
}

bool services_await_trust(struct services *services, struct error *err) {
    const char *authority = NULL;
    if (!services->trust || services->trust->files[TRUST_BUNDLE].length || !services->proxy) return true;
    if (!proxy_client_authority(services->proxy, &authority, err)) return false;
    trust_complete(services->trust, authority);
    return true;
}

bool services_create_cgroup(struct services *services, pid_t parent, struct error *err) {
    return group_create(services->ceilings.root, &services->ceilings.group, parent, &services->group, err);
}

static void on_proxy_readable(void *owner) {
    struct services *services = owner;
    proxy_client_receive(services->proxy);
    if (services->proxy->channel < 0) loop_cancel(&services->proxy_source);
}

void services_watch_proxy(struct services *services) {
    loop_when_readable(services->loop, &services->proxy_source, services->proxy->channel, on_proxy_readable,
                       services);
}

/* The sandbox never outlives the watchdog, whether a limit was hit or the watchdog was killed. */
static void on_watchdog_exit(void *owner) {
    struct services *services = owner;
    loop_cancel(&services->watchdog_source);
    services->limit_hit = watchdog_end(&services->watchdog, LIMIT_HIT_UNWATCHED);
    sandbox_kill(services->sandbox, &services->group);
}

bool services_watch(struct services *services, struct sandbox *sandbox, struct loop *loop,
                    struct error *err) {
    const struct time_limits *time = &services->ceilings.time;
    services->sandbox = sandbox;
    services->loop = loop;
    if (services->proxy) services_watch_proxy(services);
    if (!time->wall_seconds && !time->cpu_seconds && !time->leases) return true;
    if (!watchdog_start(&services->watchdog, sandbox, &services->group, err)) return false;
    loop_when_readable(loop, &services->watchdog_source, services->watchdog.process.pidfd, on_watchdog_exit,
                       services);
    return true;
}

void services_stop_sandbox(struct services *services, struct sandbox *sandbox, struct exit_status exit) {
    struct exit_info info = {.exit = exit};
    services->loop = NULL;
    services->on_changed = NULL;
    loop_cancel(&services->change_source);
    loop_cancel(&services->helper_source);
    loop_cancel(&services->proxy_source);
    loop_cancel(&services->watchdog_source);
    info.limit_hit = services->limit_hit = watchdog_end(&services->watchdog, services->limit_hit);
    if (!sandbox) return;
    sandbox_kill(sandbox, &services->group);
    sandbox->backend->stop(sandbox, &info.waited);
    if (services->group.fd >= 0) info.usage = services->usage = group_usage(&services->group);
    ceilings_report(&services->ceilings, &info, services->sink);
}

void services_drain_proxy(struct services *services) {
    if (services->proxy) proxy_client_end(services->proxy);
}

const char *services_ceiling_reached(const struct services *services) {
    uint64_t exhaustions = services->usage.memory_exhaustions;
    if (exhaustions && exhaustions != GROUP_UNMEASURED) return control_info[CONTROL_MEMORY].name;
    if (services->limit_hit == LIMIT_HIT_WALL_CLOCK) return control_info[CONTROL_WALL_CLOCK].name;
    if (services->limit_hit == LIMIT_HIT_LAPSE) return "a lease's ttl_seconds";
    return services->limit_hit == LIMIT_HIT_CPU ? control_info[CONTROL_CPU_SECONDS].name : NULL;
}

void services_destroy(struct services *services) {
    proxy_client_end(&services->own_proxy);
    arena_free(&services->ports_arena);
    group_remove(&services->group);
}
