/* What a keeper needs to know, as far as the config and the policy say it. */
#include "backends/common/egress.h"
#include "oci/monitor/monitor.h"
#include "policy/lower/credentials.h"

static void plan_network(struct keeper *keeper, const struct document *policy, struct diagnostics *found) {
    const struct site *site = &keeper->settings->site;
    struct briefing *briefing = &keeper->briefing;
    struct error err;
    struct spec spec = {.network = network_of(policy)};
    struct capabilities declared = {.way_out = WAY_MEDIATED};
    if (network_grants_anything(&spec.network) || policy->settings[SETTING_EGRESS_BROKER].stated)
        spec.network.mode = NETWORK_PROXIED;
    if (spec.network.allowed.count && !chains_read(site, &spec.network.chains, &err))
        diagnose_error(found, NULL, "%s", err.text);
    secrets_fetch(policy, site, &briefing->secrets, found);
    lower_credentials(&(struct lowering){policy, &spec}, &briefing->secrets, found);
    keeper->network = spec.network;
    if (!keeper->own_network) keeper->network.published.count = 0;
    /* Only what the container cannot know: our own proxy settings. */
    spec.network.host_ports.count = 0;
    egress_narrow(&spec, &declared);
    briefing->limitations = declared.limitations;
}

struct keeper keeper_plan(const struct settings *settings, const char *id, const char *bundle,
                          struct json_object *config, const struct charter *charter,
                          struct diagnostics *found) {
    const struct setting *stated = charter->effective->settings;
    struct keeper keeper = {
        .settings = settings,
        .lock_path = settings_lock(settings, id, bundle),
        .own_network = config_has_own_network(config),
        .has_ceilings =
            stated[SETTING_MEMORY].stated || stated[SETTING_PIDS].stated || stated[SETTING_CPUS].stated,
        .view = {config, bundle, charter->effective},
        .briefing = {.container = id, .tiers = charter->tiers},
        .gateway = GATEWAY_NONE,
        .filters = -1,
    };
    plan_network(&keeper, charter->effective, found);
    if (settings->hooks_alone)
        notes_add(
            &keeper.briefing.limitations, DOMAIN_PROCESS,
            "with hooks alone, a process that the runtime's exec or a health check starts is not confined");
    return keeper;
}
