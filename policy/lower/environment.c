#include "policy/lower/environment.h"

#include "policy/rules.h"

#include <fnmatch.h>

static const char *const safe_names[] = {
    "PATH",           "HOME",         "TERM",        "LANG",     "LANGUAGE",
    "LC_ALL",         "LC_ADDRESS",   "LC_COLLATE",  "LC_CTYPE", "LC_IDENTIFICATION",
    "LC_MEASUREMENT", "LC_MESSAGES",  "LC_MONETARY", "LC_NAME",  "LC_NUMERIC",
    "LC_PAPER",       "LC_TELEPHONE", "LC_TIME",     NULL};

static bool is_supervisor_credential(const char *name) {
    return fnmatch("@(AA|AASM|AGENT_ASSEMBLY)_*@(TOKEN|KEY|SECRET|PASS|CRED|AUTH)*", name,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

bool environment_is_withheld(const char *name) {
    return is_supervisor_credential(name) || upstream_proxies_is_variable(name);
}

static const char **find_entry(const strings *environment, const char *name) {
    EACH (entry, environment) {
        const char *rest = text_after(*entry, name);
        if (rest && *rest == '=') return entry;
    }
    return NULL;
}

void environment_set(strings *environment, const char *name, const char *value) {
    const char **entry = find_entry(environment, name), *assignment = text_format("%s=%s", name, value);
    if (entry)
        *entry = assignment;
    else
        PUSH(environment, assignment);
}

const char *environment_get(const strings *environment, const char *name) {
    const char **entry = find_entry(environment, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}

void environment_expand(const struct spec *spec, strings *environment) {
    const char *home = environment_get(environment, "HOME"),
               *cache = environment_get(environment, "XDG_CACHE_HOME");
    EACH (name, &spec->expanded) {
        const char *value =
            text_replace(environment_get(environment, *name), "${CACHE}", cache ? cache : "${HOME}/.cache");
        environment_set(environment, *name, text_replace(value, "${HOME}", home));
    }
}

static bool is_brokered(const struct document *effective, const char *name) {
    EACH (rule, &effective->lists[LIST_BROKERED].rules)
        if (text_equal(rule->variable, name)) return true;
    return false;
}

/* With our proxy running, a variable that names another would mislead clients. With no network, the program
 * has no legitimate use for a proxy's password. */
static bool may_pass_proxy(enum network_mode mode, const char *value) {
    return mode == NETWORK_SHARED || (mode == NETWORK_CLOSED && !strchr(value, '@'));
}

/* A wildcard does not pass in a variable that any tier brokers. */
static bool is_granted(const struct policy *policy, const struct rule *variable) {
    const rules *grants = &policy->effective->lists[LIST_ENV].rules;
    if (is_supervisor_credential(variable->text) || is_brokered(policy->effective, variable->text))
        return false;
    return strings_contain(&policy->secret_names, variable->text)
               ? rules_find(grants, variable->text)
               : rules_covering(grants, ENTRY_VARIABLE, variable);
}

static void inherit(const struct policy *policy, const char *entry, struct spec *spec) {
    size_t length = strcspn(entry, "=");
    struct rule variable = {.text = text_slice(entry, length)};
    if (!entry[length] || find_entry(&spec->environment, variable.text)) return;
    bool safe = words_find(safe_names, variable.text) >= 0;
    bool granted = is_granted(policy, &variable);
    if (upstream_proxies_is_variable(variable.text))
        granted &= may_pass_proxy(spec->network.mode, entry + length);
    if (safe || granted) PUSH(&spec->environment, entry);
    if (!safe) PUSH(granted ? &spec->delegated : &spec->removed, variable.text);
}

static void set_identity(const struct policy *policy, struct spec *spec) {
    const struct identity *identity = &spec->invocation.identity;
    const char *const pairs[][2] = {
        {"AA_AGENT_ID", identity->agent_id},
        {"AA_TEAM_ID", identity->team_id},
        {"AA_SESSION_ID", identity->session_id},
        {"AA_TRACE_ID", identity->trace_id},
        {"AA_POLICY_STATE", "enforced"},
        {"AA_POLICY_SOURCE", strings_join(&policy->sources, ", ")},
        {"AA_ENFORCEMENT_MODE", spec->invocation.enforcement_mode},
    };
    for (size_t i = 0; i < COUNT(pairs); i++)
        if (pairs[i][1]) environment_set(&spec->environment, pairs[i][0], pairs[i][1]);
}

void environment_lower(const struct policy *policy, const struct host_env *host_env, struct spec *spec,
                       struct diagnostics *found) {
    const struct document *effective = policy->effective;
    EACH (rule, &effective->lists[LIST_ENV].rules)
        if (is_supervisor_credential(rule->text))
            diagnose_error(found, &rule->origin,
                           "%s is a credential of the supervisor, and is never delegated; remove it",
                           rule->text);
    EACH (rule, &effective->lists[LIST_BROKERED].rules)
        if (words_find(safe_names, rule->variable) >= 0)
            diagnose_error(found, &rule->origin,
                           "%s is no secret, and always reaches the program; name another", rule->variable);
    EACH (rule, &effective->lists[LIST_ENV_SET].rules) {
        if (is_brokered(effective, rule->text))
            diagnose_error(found, &rule->origin, "%s is brokered, so it cannot be set as well; remove one",
                           rule->text);
        PUSH(&spec->environment, text_format("%s=%s", rule->text, rule->value));
        PUSH(&spec->delegated, rule->text);
    }
    if (!find_entry(&spec->environment, "HOME"))
        environment_set(&spec->environment, "HOME", spec->files.home);
    set_identity(policy, spec);
    for (char *const *entry = host_env->environment; entry && *entry; entry++) inherit(policy, *entry, spec);
    if (!find_entry(&spec->environment, "PATH"))
        environment_set(&spec->environment, "PATH", "/usr/local/bin:/usr/bin:/bin");
    strings_sort_unique(&spec->removed);
    strings_sort_unique(&spec->delegated);
}
