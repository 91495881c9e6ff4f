#include "backends/linux/seccomp/built_in.h"

#include <linux/filter.h>

#include "filters.inc"

enum { X32_CALL_BIT = 0x40000000 };
enum {
    ALWAYS_ENABLED = RULE_GROUP(RULES_SHORTCUT) | RULE_GROUP(RULES_BASE) | RULE_GROUP(RULES_SET_ID_MODES) |
                     RULE_GROUP(RULES_ALLOWLIST)
};

static struct bytes concatenate(unsigned groups, const struct sock_filter *code, const size_t *starts) {
    struct buffer out = {0};
    for (enum rule_group group = 0; group < RULE_GROUP_COUNT; group++)
        if (groups & RULE_GROUP(group))
            buffer_add(&out, code + starts[group], (starts[group + 1] - starts[group]) * sizeof *code);
    return (struct bytes){out.data, out.length};
}

struct bytes built_in_filter(unsigned groups) {
    return concatenate(groups | ALWAYS_ENABLED, notifying_code, notifying_starts);
}

struct bytes built_in_filter_without_listener(unsigned groups) {
    return concatenate(groups | ALWAYS_ENABLED, refusing_code, refusing_starts);
}

struct bytes built_in_filter_for_guest(unsigned groups) {
    return concatenate((groups | ALWAYS_ENABLED) & ~RULE_GROUP(RULES_SET_ID_MODES), refusing_code,
                       refusing_starts);
}

/* x32 shares x86-64's architecture, and has this bit in its numbers. */
bool built_in_is_foreign(const struct seccomp_data *call) {
    return call->arch != native_architecture || (unsigned)call->nr >= X32_CALL_BIT;
}

static bool matches(const struct call_rule *rule, const struct seccomp_data *call) {
    if (rule->call != call->nr) return false;
    for (const struct argument_test *test = rule->tests; test < rule->tests + MAX_ARGUMENT_TESTS; test++)
        if ((call->args[test->index] & test->mask) != test->value) return false;
    return true;
}

const struct call_rule *built_in_rule(unsigned groups, const struct seccomp_data *call) {
    unsigned undecided = groups | ALWAYS_ENABLED;
    for (const struct call_rule *rule = call_rules; rule < call_rules + COUNT(call_rules); rule++) {
        if (!(undecided & RULE_GROUP(rule->group)) || !matches(rule, call)) continue;
        if (rule->action != RULE_PASS || rule->group == RULES_ALLOWLIST) return rule;
        undecided &= ~RULE_GROUP(rule->group);
    }
    return NULL;
}
