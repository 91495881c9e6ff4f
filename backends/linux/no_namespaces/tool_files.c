#include "backends/linux/no_namespaces/tool_files.h"

#include "backends/linux/no_namespaces/landlock_rules.h"
#include "backends/linux/rights.h"
#include "base/path.h"
#include "policy/lower/environment.h"

void tool_files_plan(const struct spec *spec, const char *state, struct launch_plan *plan) {
    const struct tool *tool = spec->files.tool;
    landlock_rules_allow(plan, state, S_IFDIR, rights_to_write(spec) | RULE_PRIVATE);
    if (tool->state_env)
        environment_set(&plan->environment, tool->state_env,
                        path_join(state, tool_state_name(tool, tool->state.items[0])));
}
