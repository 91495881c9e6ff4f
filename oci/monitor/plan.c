/* What a monitor needs to know, as far as the config and the policy say it. */
#include "oci/monitor/network.h"

struct host_env monitor_in_bundle(const struct settings *settings, const char *bundle) {
    struct host_env host_env = settings->host_env;
    host_env.workdir = resolve_path(bundle);
    return host_env;
}

/* The proxy offers no flag for a container's request, so its refusal says which key to change. */
static void name_keys_of_rules(struct network_spec *network) {
    EACH (rule, &network->rules)
        rule->origin = text_format("%s in %s", list_info[rule->kind == RULE_GIT ? LIST_GIT : LIST_HTTP].key,
                                   rule->origin);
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
    monitor_network_plan(&monitor, policy->effective, found);
    name_keys_of_rules(&monitor.network);
    struct error err;
    if (settings->sign_key && !(monitor.key = signature_load_key(settings->sign_key, true, &err)))
        diagnose_error(found, NULL, "the signing key %s: %s", settings->sign_key, err.text);
    monitor.setup.signs = monitor.key != NULL;
    monitor.setup.notifies_execve = settings->exec_socket != NULL;
    return monitor;
}
