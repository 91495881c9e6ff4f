#include "backends/linux/no_namespaces/tool_files.h"

#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/rights.h"
#include "base/path.h"
#include "policy/lower/environment.h"

static void lift_in(struct guard_rule *rule, const char *directory) {
    pattern_list lifted = {0};
    EACH (pattern, &rule->lifted) PUSH(&lifted, *pattern);
    PUSH(&lifted, (struct pattern){directory, "", false});
    rule->lifted = lifted;
}

static void add_read_only(struct guard *guard, const char *path, const char *source) {
    struct rule *origin = NEW(struct rule);
    *origin = (struct rule){.text = path, .refuses = true, .origin = {BY_AASM, .source = source}};
    PUSH(&guard->plan.rules,
         (struct guard_rule){GUARD_READ_ONLY, (uint32_t)guard->origins.count, .pattern = {path, "", false}});
    PUSH(&guard->origins, origin);
}

void tool_files_guard(struct guard *guard) {
    const struct file_spec *files = &guard->spec->files;
    if (files->notice) {
        EACH (rule, &guard->plan.rules) lift_in(rule, files->notice);
        add_read_only(guard, files->notice, "aasm's guard on its state directory");
    }
    if (!files->tool_state || !files->tool_copies.read_only.count) return;
    /* The rules for git and for aasm's state directory are not meant for this part of it. */
    EACH (rule, &guard->plan.rules) lift_in(rule, files->tool_state);
    PUSH(&guard->grants, files->tool_state);
    EACH (name, &files->tool_copies.read_only)
        add_read_only(guard, path_join(files->tool_state, *name), "aasm's guard on the tool's settings");
}

void tool_files_plan(const struct spec *spec, const char *state, struct launch_plan *plan) {
    const struct tool *tool = spec->files.tool;
    const char *login = path_join(path_parent(state), TOOL_LOGIN_NAME);
    uint32_t rights = spec->files.unwritable ? RIGHTS_READ : rights_to_write(spec);
    /* The guard leaves a private directory alone. */
    landlock_rules_allow(plan, state, S_IFDIR,
                         rights | (spec->files.tool_copies.read_only.count ? 0 : RULE_PRIVATE));
    if (tool_shares_login(tool))
        landlock_rules_allow(plan, login, S_IFDIR, (rights & ~(uint32_t)RIGHTS_NOT_FOR_LOGIN) | RULE_PRIVATE);
    if (tool->login.env) environment_set(&plan->environment, tool->login.env, login);
    if (tool->state_env)
        environment_set(&plan->environment, tool->state_env,
                        path_join(state, tool_state_name(tool, tool->state.items[0])));
}
