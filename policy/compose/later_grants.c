#include "policy/compose/later_grants.h"

#include "policy/parse/values.h"
#include "policy/rules.h"

/* The list may be shared with another copy of the document, so it is replaced. */
static void add_rules(struct list *list, const rules *more) {
    rules all = {0};
    EACH (rule, &list->rules) PUSH(&all, *rule);
    EACH (rule, more) PUSH(&all, *rule);
    rules_normalise(&all);
    *list =
        (struct list){STATE_LISTED, list->state == STATE_ABSENT ? more->items[0].origin : list->origin, all};
}

bool policy_grant_later(const struct policy *policy, enum list_id id, const char *text, struct origin origin,
                        struct document *effective, struct error *err) {
    struct rule rule = {.origin = origin};
    rules granted = {0};
    const char *problem = value_parse_entry(id, text, &rule);
    if (problem) return error_set(err, 0, "%s", problem);
    const struct origin *forbidding = policy_forbids(policy, id, rule.text);
    if (forbidding) return error_set(err, 0, "%s is forbidden by %s", rule.text, origin_text(forbidding));
    PUSH(&granted, rule);
    /* A name reaches no further than each broader tier lets it. */
    EACH (tier, &policy->mandated)
        if ((*tier)->lists[id].state != STATE_ABSENT)
            granted = rules_intersect(&(*tier)->lists[id].rules, &granted, list_info[id].entry);
    EACH (kept, &granted) kept->origin = origin;
    if (granted.count) add_rules(&effective->lists[id], &granted);
    return granted.count || error_set(err, 0, "%s is forbidden by a broader tier", rule.text);
}

void policy_drop_hosts(const struct host_pattern *host, struct document *effective) {
    rules kept = {0};
    EACH (rule, &effective->lists[LIST_HOSTS].rules)
        if (!host_pattern_covers(host, rule->host)) PUSH(&kept, *rule);
    effective->lists[LIST_HOSTS].rules = kept;
}

void policy_deny_rest(const struct host_pattern *host, struct origin origin, struct document *effective) {
    struct rule denial = rule_of_host(*host, origin);
    bool is_needed = effective->settings[SETTING_ASK].value;
    EACH (rule, &effective->lists[LIST_HOSTS].rules)
        is_needed |= host_pattern_meet(host, rule->host, &(struct host_pattern){0});
    if (is_needed) add_rules(&effective->lists[LIST_HOSTS_DENY], &(rules){&denial, 1, 1});
}
