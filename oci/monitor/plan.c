/* What a monitor needs to know, as far as the config and the policy say it. */
#include "backends/common/egress.h"
#include "oci/monitor/monitor.h"
#include "policy/lower/credentials.h"

static void plan_network(struct monitor *monitor, const struct document *policy, struct diagnostics *found) {
    const struct host_env *host_env = &monitor->settings->host_env;
    struct guest_setup *setup = &monitor->setup;
    struct error err;
    struct spec spec = {.network = network_of(policy)};
    struct capabilities declared = {.egress_mode = EGRESS_MEDIATED};
    if (network_grants_anything(&spec.network) || policy->settings[SETTING_EGRESS_BROKER].stated)
        spec.network.mode = NETWORK_PROXIED;
    if (spec.network.allowed.count && !upstream_proxies_read(host_env, &spec.network.upstream_proxies, &err))
        diagnose_error(found, NULL, "%s", err.text);
    secrets_fetch(policy, host_env, &setup->secrets, found);
    lower_credentials(&(struct lowering){policy, &spec}, &setup->secrets, found);
    monitor->network = spec.network;
    if (!monitor->own_network) monitor->network.published.count = 0;
    /* Only what the container cannot know: our own proxy settings. */
    spec.network.host_ports.count = 0;
    egress_narrow(&spec.network, &declared);
    setup->limitations = declared.limitations;
}

struct host_env monitor_in_bundle(const struct settings *settings, const char *bundle) {
    struct host_env host_env = settings->host_env;
    host_env.workdir = resolve_path(bundle);
    return host_env;
}

struct monitor monitor_plan(const struct settings *settings, const char *id, const char *bundle,
                            struct json_object *config, const struct container_policy *policy,
                            struct diagnostics *found) {
    const struct setting *stated = policy->effective->settings;
    struct monitor monitor = {
        .settings = settings,
        .in_bundle = monitor_in_bundle(settings, bundle),
        .lock_path = settings_lock(settings, id, bundle),
        .own_network = config_has_own_network(config),
        .has_ceilings =
            stated[SETTING_MEMORY].stated || stated[SETTING_PIDS].stated || stated[SETTING_CPUS].stated,
        .view = {config, bundle, policy->effective},
        .setup = {.container = id, .tiers = policy->tiers},
        .proxy = PROXY_CLIENT_NONE,
        .filters = -1,
    };
    plan_network(&monitor, policy->effective, found);
    struct error err;
    if (settings->sign_key && !(monitor.key = signature_load_key(settings->sign_key, true, &err)))
        diagnose_error(found, NULL, "the signing key %s: %s", settings->sign_key, err.text);
    monitor.setup.signs = monitor.key != NULL;
    monitor.setup.notifies_execve = settings->exec_socket != NULL;
    return monitor;
}
