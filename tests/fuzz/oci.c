/* A container's config. A second rewrite has to change nothing. */
#include "oci/runtime/config.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    const struct settings settings = {.host_env.state = "/state", .policies = "/nonexistent"};
    struct document *policy = NEW(struct document);
    struct error err;
    policy->settings[SETTING_MEMORY] = policy->settings[SETTING_PIDS] = policy->settings[SETTING_CPUS] =
        (struct setting){.stated = true, .value = 4096};
    struct json_object *config = config_read(input_path(input), &err);
    if (!config) return;
    REQUIRE(!config_policy_path(config, &settings, &err));
    config_has_own_network(config);
    if (!config_rewrite(config, &settings, policy, &err)) return;
    const char *once = json_format(config, JSON_INDENTED);
    REQUIRE(config_is_entered(json_at(config, "process")) &&
            config_rewrite(config, &settings, policy, &err) &&
            text_equal(once, json_format(config, JSON_INDENTED)));
}
