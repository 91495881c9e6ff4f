#include "policy/lower/tool_form.h"

#include "policy/lower/environment.h"

/* Replaces the tool's name with its program and its profile's arguments. */
static void expand_tool_argv(const struct policy *policy, struct spec *spec) {
    strings *argv = &spec->invocation.argv, whole = {0};
    PUSH(&whole, policy->program);
    EACH (word, &policy->tool->arguments)
        if (!word->secret || strings_contain(&spec->brokered, word->secret)) PUSH(&whole, word->text);
    for (size_t i = 1; i < argv->count; i++) PUSH(&whole, argv->items[i]);
    *argv = whole;
}

/* Without its endpoint variable, the tool would send its prompts, and a key that is meant for a gateway, to
 * its vendor's default host. */
static void check_endpoints(const struct tool *tool, const struct host_env *host_env, const struct spec *spec,
                            struct diagnostics *found) {
    EACH (name, &tool->endpoint_env)
        if (host_env_getenv(host_env, *name) && !environment_get(&spec->environment, *name))
            diagnose_error(found, NULL,
                           "$%s is set but not passed in, so %s would go to its usual host instead; unset "
                           "it, or add --env %s and --credential NAME@HOST for that host's key",
                           *name, tool->name, *name);
}

void lower_tool_form(const struct policy *policy, const struct host_env *host_env, struct spec *spec,
                     struct diagnostics *found) {
    check_endpoints(policy->tool, host_env, spec, found);
    if (policy->program && spec->invocation.argv.count) expand_tool_argv(policy, spec);
}
