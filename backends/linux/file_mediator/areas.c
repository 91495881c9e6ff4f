#include "backends/linux/file_mediator/areas.h"

#include "backends/linux/file_mediator/execs.h"
#include "backends/linux/file_mediator/mediator.h"
#include "base/path.h"

typedef VEC(const struct access_rule *) rule_list;

/* A grant that is split can have thousands of rules, and few of them are for writing. */
static const rule_list *write_rules(void) {
    static rule_list list;
    static bool listed;
    ARENA_USE(NULL);
    if (listed) return &list;
    EACH (rule, &file_mediator.plan->rules)
        if (rule_writes_files(rule)) PUSH(&list, rule);
    listed = true;
    return &list;
}

uint32_t area_of(const char *path) {
    const struct access_rule *deepest = NULL;
    EACH (rule, write_rules())
        if (path_within(path, (*rule)->path) && (!deepest || path_within((*rule)->path, deepest->path)))
            deepest = *rule;
    return deepest ? deepest->rights : 0;
}

uint32_t area_of_name(const struct target *target) {
    return target->errnum || target->directory < 0 ? 0 : area_of(path_parent(target->path));
}

bool area_is_ours(uint32_t area, const struct call *call) {
    return area & RULE_MEDIATED || (area && (call->target.redirected || call->source.redirected));
}

const char *area_guarded_top(const char *path) {
    const char *top = NULL;
    EACH (rule, write_rules())
        if ((*rule)->rights & RULE_GUARDED && path_within(path, (*rule)->path) &&
            (!top || path_within(top, (*rule)->path)))
            top = (*rule)->path;
    return top;
}

uint32_t area_rights(const char *path) {
    uint32_t rights = 0;
    EACH (rule, &file_mediator.plan->rules)
        if (path_within(path, rule->path)) rights |= rule->rights;
    return rights;
}

bool area_is_private(const char *path) {
    const struct access_rule *deepest = NULL;
    EACH (rule, &file_mediator.plan->rules)
        if (path_within(path, rule->path) && (!deepest || path_within(rule->path, deepest->path)))
            deepest = rule;
    return deepest && deepest->rights & RULE_PRIVATE;
}

bool area_holds_a_rule(const char *directory) {
    EACH (rule, &file_mediator.plan->rules)
        if (path_within(rule->path, directory)) return true;
    return false;
}

bool area_is_inherited(const struct stat *status, bool reading, bool writing) {
    const struct mediated_exec *exec = file_mediator.exec;
    return inherited_files_include(file_mediator.inherited.items, file_mediator.inherited.count, status,
                                   reading, writing) ||
           (exec && inherited_files_include(exec->files, COUNT(exec->files), status, reading, writing));
}
