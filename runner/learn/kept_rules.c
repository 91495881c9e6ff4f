/* Records what a learned policy keeps of the run's own: restrictions, pins, settings and variables. */
#include "base/path.h"
#include "policy/parse/values.h"
#include "policy/rules.h"
#include "runner/learn/draft.h"
#include "runner/learn/yaml.h"

#include <ctype.h>

enum { LONGEST_WORD = 13, LONGEST_NUMBER = 2 };

static bool have_one_origin(const struct rule *a, const struct rule *b) {
    return a->origin.line == b->origin.line && a->origin.column == b->origin.column &&
           text_equal(a->origin.source, b->origin.source);
}

/* ${GIT_CONTROL} stays in its list beside the paths that it stands for, and a git rule may deny ssh. */
static bool follows_from_another(const struct list *lists, enum list_id id, const struct rule *rule) {
    EACH (other, &lists[id == LIST_HOSTS_DENY ? LIST_GIT : id].rules) {
        bool is_source =
            id == LIST_HOSTS_DENY || (other->git_control && !rule->git_control && rule->implicit);
        if (is_source && have_one_origin(other, rule)) return true;
    }
    return false;
}

static bool lifts_everything(const struct draft *draft, const struct rule *rule) {
    const struct pattern pattern = rule_pattern(rule);
    return pattern_match(&pattern, host_env_project(&draft->run->options->host_env)).covers;
}

static void keep_list(struct draft *draft, enum list_id id) {
    const struct list *lists = draft->run->policy.effective->lists;
    const char *key = list_info[id].key;
    EACH (rule, &lists[id].rules) {
        if (draft_is_given(draft, id, rule) || follows_from_another(lists, id, rule)) continue;
        const char *text = *rule->text == '/' ? draft_path(draft, rule->text) : rule->text;
        if (id == LIST_UNPROTECT && lifts_everything(draft, rule))
            draft_remark(draft, "left_out", "unprotecting %s; name the paths that the job has to change",
                         text);
        else if (!yaml_is_plain_text(text))
            draft_remark(draft, "lost", "the entry %s of %s, which a policy cannot spell", text, key);
        else if (id == LIST_PINS)
            json_set(draft_add(draft, key, json_new_text(rule->value), NULL), "name", json_new_text(text));
        else
            draft_add(draft, key, json_new_text(text), NULL);
    }
}

static void keep_settings(struct draft *draft) {
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *had = &draft->run->policy.effective->settings[id],
                             *given = &draft->given.effective->settings[id];
        if (!had->stated || had->origin.author == BY_SYSTEM || id == SETTING_ASK ||
            (given->stated && given->value <= had->value))
            continue;
        draft_add(draft, setting_info[id].key, json_object_new_uint64(had->value), NULL);
    }
}

static bool is_secrets_name(const struct draft *draft, const char *name) {
    static const char *const short_forms[] = {"PW", "PWD", "PIN", "OTP", "PAT", "PSK", "SALT", NULL};
    const strings words = text_split(name, '_');
    EACH (word, &words)
        for (const char *const *form = short_forms; *form; form++)
            if (strcasecmp(*word, *form) == 0) return true;
    return redactor_matches(&draft->redactor, text_format("%s=any-value", name));
}

/* A short word with no digit, a small number, or a path that exists. */
static bool is_plainly_a_setting(const char *value) {
    size_t length = strlen(value), letters = 0;
    while (isalpha((unsigned char)value[letters]) || (value[letters] && strchr("-_=./,", value[letters])))
        letters++;
    return (letters == length && length <= LONGEST_WORD) ||
           (strspn(value, "0123456789") == length && length <= LONGEST_NUMBER) ||
           (*value == '/' && yaml_is_plain_text(value) && resolve_path(value).mode);
}

static void keep_assignment(struct draft *draft, const struct rule *rule) {
    if (is_secrets_name(draft, rule->text) || !is_plainly_a_setting(rule->value) ||
        redactor_matches(&draft->redactor, rule->value))
        draft_add(draft, list_info[LIST_ENV].key, json_new_text(rule->text),
                  "its value could be secret; export it");
    else
        json_set(draft_add(draft, list_info[LIST_ENV_SET].key, json_new_text(rule->value), NULL), "name",
                 json_new_text(rule->text));
}

/* In place of `*`. No kernel interface shows which variables a program read. */
static void keep_passed_names(struct draft *draft) {
    const struct list *lists = draft->run->policy.effective->lists;
    EACH (name, &draft->spec->delegated) {
        const struct rule variable = {.text = *name};
        if (rules_find(&lists[LIST_ENV].rules, *name) || rules_find(&lists[LIST_ENV_SET].rules, *name) ||
            rules_covering(&draft->given.effective->lists[LIST_ENV].rules, ENTRY_VARIABLE, &variable))
            continue;
        const char *value = host_env_getenv(&draft->run->options->host_env, *name);
        if (is_secrets_name(draft, *name) || (value && redactor_matches(&draft->redactor, value)))
            draft_remark(draft, "left_out", "the variable %s, which only * passed, and which looks secret",
                         *name);
        else if (value && !value_parse_entry(LIST_ENV, *name, &(struct rule){0}) && !strchr(*name, '*'))
            draft_add(draft, list_info[LIST_ENV].key, json_new_text(*name), NULL);
    }
}

static void keep_environment(struct draft *draft) {
    const struct list *lists = draft->run->policy.effective->lists;
    EACH (rule, &lists[LIST_ENV].rules) {
        if (text_equal(rule->text, "*"))
            keep_passed_names(draft);
        else if (!draft_is_given(draft, LIST_ENV, rule))
            draft_add(draft, list_info[LIST_ENV].key, json_new_text(rule->text), NULL);
    }
    EACH (rule, &lists[LIST_ENV_SET].rules)
        if (!draft_is_given(draft, LIST_ENV_SET, rule)) keep_assignment(draft, rule);
}

void draft_kept_rules(struct draft *draft) {
    static const enum list_id kept[] = {LIST_READ_DENY,         LIST_WRITE_DENY,    LIST_PROTECT,
                                        LIST_UNPROTECT,         LIST_HOSTS_DENY,    LIST_PINS,
                                        LIST_SYSCALLS,          LIST_SYSCALLS_DENY, LIST_CAPABILITIES,
                                        LIST_CAPABILITIES_DENY, LIST_BOUNDARIES,    LIST_DEGRADED};
    const struct document *effective = draft->run->policy.effective;
    for (size_t i = 0; i < COUNT(kept); i++) keep_list(draft, kept[i]);
    keep_settings(draft);
    keep_environment(draft);
    if (effective->lists[LIST_LEASES].rules.count || effective->lists[LIST_UNMAPPED].rules.count ||
        effective->tool_rules.count)
        draft_remark(draft, "left_out",
                     "the run's leases and its keys for a gateway; copy them from its policy");
}
