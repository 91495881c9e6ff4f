#include "backends/linux/file_mediator/protocol.h"

static void code_pattern(struct codec *codec, struct pattern *pattern) {
    code_text(codec, &pattern->base);
    code_text(codec, &pattern->glob);
    code_number(codec, &pattern->skips_packages);
}

static void code_guard_rule(struct codec *codec, struct guard_rule *rule) {
    code_number(codec, &rule->kind);
    code_number(codec, &rule->origin);
    code_number(codec, &rule->git_control);
    code_pattern(codec, &rule->pattern);
    CODE_EACH(codec, &rule->lifted, code_pattern);
    codec->damaged = codec->damaged || rule->kind >= GUARD_KIND_COUNT;
}

static void code_redirect(struct codec *codec, struct redirect *redirect) {
    code_text(codec, &redirect->from);
    code_text(codec, &redirect->to);
    code_number(codec, &redirect->kind);
}

void code_guard_plan(struct codec *codec, struct guard_plan *plan) {
    code_number(codec, &plan->rule_groups);
    code_number(codec, &plan->file_server);
    code_number(codec, &plan->has_mounts);
    code_number(codec, &plan->holds);
    CODE_EACH(codec, &plan->rules, code_guard_rule);
    CODE_EACH(codec, &plan->views, code_text);
    code_text(codec, &plan->git_ignore);
    code_text(codec, &plan->rundir);
    CODE_EACH(codec, &plan->redirects, code_redirect);
    CODE_EACH(codec, &plan->host_entries, code_text);
    CODE_EACH(codec, &plan->git_configs, code_text);
    code_text(codec, &plan->recording.project);
    code_text(codec, &plan->recording.git_directory);
    code_number(codec, &plan->recording.is_staged);
    code_number(codec, &plan->recording.is_overlay);
    code_number(codec, &plan->recording.has_only_own_ids);
}

void code_repository_rules(struct codec *codec, struct repository_rules *found) {
    CODE_EACH(codec, &found->rules, code_guard_rule);
    CODE_EACH(codec, &found->sources, code_text);
    code_text(codec, &found->problem);
}
