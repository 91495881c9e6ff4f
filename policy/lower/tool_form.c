#include "policy/lower/tool_form.h"

#include "policy/lower/environment.h"
#include "policy/tool/home_paths.h"
#include "policy/tool/managed.h"
#include "policy/tool/permissions.h"
#include "policy/tool/user_files.h"

#include <json-c/linkhash.h>

static const struct tool_settings *writable_settings(const struct tool *tool, const char *path) {
    EACH (settings, &tool->settings)
        if (strings_contain(&settings->writable, path)) return settings;
    return NULL;
}

/* A job can change a writable file, but not the arguments. */
static void add_pinned(const struct tool *tool, const struct settings_file *file, strings *argv) {
    const struct tool_settings *settings = writable_settings(tool, file->path);
    if (!settings) return;
    struct json_object *pinned = settings_select(file->tree, &settings->pinned);
    json_object_object_foreach(pinned, key, value) {
        PUSH(argv,
             text_format("%s%s=%s", settings->pin_option, key, settings_format_value(file->path, value)));
    }
}

/* Replaces the tool's name with its program and its profile's arguments. */
static void expand_tool_argv(const struct policy *policy, const struct user_settings *settings,
                             struct spec *spec) {
    strings *argv = &spec->invocation.argv, whole = {0};
    PUSH(&whole, policy->program);
    EACH (word, &policy->tool->arguments)
        if (!word->secret || (!settings->names_endpoint && strings_contain(&spec->brokered, word->secret)))
            PUSH(&whole, word->text);
    EACH (file, &settings->files) add_pinned(policy->tool, file, &whole);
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

/* A seed holds what the tool needs in order to run inside, so it has the last word. */
static void add_settings_file(const struct sources *sources, const struct settings_file *file,
                              struct tool_copies *out) {
    const char *name = tool_state_name(sources->tool, file->path);
    struct error err;
    if (writable_settings(sources->tool, file->path)) {
        PUSH(&out->merged, (struct home_file){name, settings_format(name, file->tree)});
        return;
    }
    EACH (seed, &sources->tool->seeds) {
        if (!text_equal(seed->name, file->path)) continue;
        struct json_object *tree = settings_parse(name, seed->content, &err);
        if (tree)
            settings_overlay(file->tree, tree, true);
        else
            diagnose_error(sources->found, NULL, "the seed of ~/%s: %s; correct the profile", seed->name,
                           err.text);
    }
    PUSH(&out->entries, (struct tool_copy){name, S_IFREG, NULL, settings_format(name, file->tree)});
    if (!strings_contain(&out->read_only, name)) PUSH(&out->read_only, name);
}

void lower_tool_form(const struct policy *policy, const struct host_env *host_env, struct spec *spec,
                     struct diagnostics *found) {
    const struct sources sources = {spec, policy->tool, host_env, found};
    const struct setting *wanted = &policy->effective->settings[SETTING_USER_SETTINGS];
    bool brings_users = host_env->real_home && (!wanted->stated || wanted->value);
    struct tool_copies *copies = &spec->files.tool_copies;
    struct user_settings settings = {0};
    check_endpoints(policy->tool, host_env, spec, found);
    managed_check(&sources);
    if (brings_users) user_settings_read(&sources, &settings);
    spec->network.login.has_other_access = settings.names_endpoint;
    copies->permissions = text_format("%s%s", brings_users ? "" : "no settings of the user's\n",
                                      permissions_map(&sources, policy->effective, &settings));
    if (brings_users) user_files_plan(&sources, copies);
    if (brings_users) home_paths_lead_commands(&sources, &settings);
    home_paths_repeat_rules(&sources, &settings);
    EACH (file, &settings.files) add_settings_file(&sources, file, copies);
    if (policy->program && spec->invocation.argv.count) expand_tool_argv(policy, &settings, spec);
}
