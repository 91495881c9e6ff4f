#include "runner/learn/draft.h"

#include "base/format/json_read.h"
#include "policy/rules.h"

struct json_object *draft_add(struct draft *draft, const char *key, struct json_object *value,
                              const char *note) {
    struct json_object *entry = json_append(json_at(draft->root, "entries"), json_object_new_object());
    json_set(entry, "key", json_new_text(key));
    json_set(entry, "value", value);
    if (note) json_set(entry, "note", json_new_text(note));
    return entry;
}

struct json_object *draft_remark(struct draft *draft, const char *list, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = text_vformat(format, arguments);
    va_end(arguments);
    struct json_object *remark = json_append(json_at(draft->root, list), json_object_new_object());
    json_set(remark, "text", json_new_text(redactor_matches(&draft->redactor, text) ? "(withheld)" : text));
    return remark;
}

bool draft_may_keep(struct draft *draft, const char *text) {
    bool is_secret = redactor_matches(&draft->redactor, text);
    draft->withheld += is_secret;
    return !is_secret;
}

const char *draft_path(const struct draft *draft, const char *path) {
    return path_for_policy(path, draft->project, draft->collector->grantable.home);
}

bool draft_had_profile(const struct draft *draft, const char *name) {
    const char *source = text_format("profile %s", name);
    for (enum list_id id = 0; id < LIST_COUNT; id++)
        EACH (rule, &draft->run->policy.effective->lists[id].rules)
            if (rule->origin.author == BY_PROFILE && text_equal(rule->origin.source, source)) return true;
    return false;
}

bool draft_is_given(const struct draft *draft, enum list_id id, const struct rule *rule) {
    if (rule->origin.author == BY_AASM || rule->origin.author == BY_SYSTEM) return true;
    return rules_find(&draft->given.effective->lists[id].rules, rule->text);
}
