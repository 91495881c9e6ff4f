#include "policy/lower/login.h"

#include "base/format/url.h"
#include "policy/lower/lowering.h"
#include "policy/net/egress.h"

/* Only options may follow, since another word could name another command, as in `login status`. */
static bool is_command(const char *command, const strings *argv) {
    const strings words = text_split(command ? command : "", ' ');
    if (!words.count || argv->count <= words.count) return false;
    for (size_t i = 0; i < words.count; i++)
        if (!text_equal(words.items[i], argv->items[i + 1])) return false;
    for (size_t i = words.count + 1; i < argv->count; i++)
        if (text_equal(argv->items[i], "--help") || text_equal(argv->items[i], "-h")) return false;
    return argv->count == words.count + 1 || *argv->items[words.count + 1] == '-';
}

enum login_command login_command_of(const struct tool *tool, const strings *argv) {
    const struct tool_oauth *oauth = tool->login.oauth;
    bool pastes = false;
    EACH (option, &oauth->paste_options) pastes |= strings_contain(argv, *option);
    if (is_command(oauth->sign_in, argv)) return pastes ? COMMAND_PASTE : COMMAND_SIGN_IN;
    if (is_command(oauth->sign_out, argv)) return COMMAND_SIGN_OUT;
    return is_command(oauth->show_token, argv) ? COMMAND_SHOW_TOKEN : COMMAND_OTHER;
}

static struct requirement *brokering_requirement(const struct lowering *lowering) {
    EACH (requirement, &lowering->spec->requirements)
        if (requirement->control == CONTROL_BROKERED) return requirement;
    struct requirement *requirement = require(lowering, CONTROL_BROKERED, true);
    requirement->scope = SCOPE_SELECTORS;
    return requirement;
}

static void bind_host(const struct lowering *lowering, const struct endpoint *host) {
    struct network_spec *network = &lowering->spec->network;
    char text[ENDPOINT_TEXT_SIZE];
    network->login.has_other_access |= network_has_key(network, host);
    /* No header holds a line break. */
    PUSH(&network->bindings, (struct binding){.name = "",
                                              .placeholder = "\nlogin\n",
                                              .secret = "",
                                              .header = "",
                                              .host = endpoint_pattern(host)});
    struct requirement *requirement = brokering_requirement(lowering);
    PUSH(&requirement->selectors, text_format("broker:login@%s", endpoint_text(host, text)));
}

void lower_login(const struct policy *policy, struct spec *spec) {
    const struct lowering lowering = {policy->effective, spec};
    struct network_spec *network = &spec->network;
    EACH (host, &policy->tool->login.oauth->hosts)
        if (network->mode == NETWORK_PROXIED && egress_rule_on_destination(network, host) == VERDICT_ALLOWED)
            bind_host(&lowering, host);
    EACH (name, &policy->tool->login.oauth->key_env)
        network->login.has_other_access |= strings_contain(&spec->brokered, *name);
    EACH (entry, &spec->environment) {
        const char *value = strchr(*entry, '=') + 1, *name = text_slice(*entry, (size_t)(value - 1 - *entry));
        if (*value && is_name_of_secret(name)) PUSH(&network->login.passed_keys, value);
        network->login.has_other_access |= strings_contain(&policy->tool->endpoint_env, name) ||
                                           strings_contain(&policy->tool->login.oauth->key_env, name);
    }
}
