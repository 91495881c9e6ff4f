#include "runner/cli/commands/policy_show.h"

#include "base/format/json_write.h"

static const char *const state_tokens[] = {
    [STATE_ABSENT] = "absent", [STATE_EMPTY] = "empty", [STATE_LISTED] = "listed"};

static const char *rule_text(enum list_id id, const struct rule *rule) {
    return rule->value && id != LIST_ENV_SET ? text_format("%s: %s", rule->text, rule->value) : rule->text;
}

static void add_line(struct buffer *out, const char *text, const char *remark, const struct origin *origin) {
    buffer_printf(out, "%-52s  # %s%s\n", text_printable(text), text_printable(origin_text(origin)), remark);
}

static const char *remark_on(const struct document *effective, const struct rule *rule) {
    if (rule->request) return rule_tier_text(effective, rule);
    if (rule->exclusive == EXCLUSIVE_FALSE) return " (exclusive: false)";
    if (rule->git_control) return " (what git runs or reads config from, in every repository)";
    if (rule->pattern.skips_packages) return " (but not beneath node_modules or site-packages)";
    return rule->place && !rule->place->mode && !rule->pattern.base ? " (does not exist)" : "";
}

static void add_list(struct buffer *out, const struct document *effective, enum list_id id) {
    const struct list *list = &effective->lists[id];
    static const enum list_id always_shown[] = {LIST_READ, LIST_WRITE, LIST_HOSTS, LIST_SOCKETS, LIST_ENV};
    const char *key = list_info[id].key;
    for (size_t i = 0; i < COUNT(always_shown); i++)
        if (id == always_shown[i] && list->state == STATE_ABSENT) buffer_printf(out, "%s: absent\n", key);
    if (list->state == STATE_ABSENT) return;
    if (list->rules.count)
        buffer_printf(out, "%s:\n", key);
    else
        add_line(out,
                 text_format("%s: %s", key,
                             list->state == STATE_EMPTY ? "empty" : "nothing that every tier grants"),
                 "", &list->origin);
    EACH (rule, &list->rules)
        add_line(out, text_format("  %s", rule_text(id, rule)), remark_on(effective, rule), &rule->origin);
}

static const char *entry_name(const struct setup_item *item) {
    return item->entry ? item->entry->name : "PATH";
}

/* Values are left out, as those of the environment are. */
static const char *item_text(const struct setup_item *item) {
    if (item->kind == SETUP_DROPPED || item->kind == SETUP_IGNORED)
        return text_format("%s from %s", item->name, item->value);
    if (item->kind == SETUP_CACHE) return text_format("%s=%s", item->name, item->value);
    if (item->kind != SETUP_FILE) return item->name;
    return text_format("~/%s%s%s", item->name, item->sources.count ? ", from " : "",
                       strings_join(&item->sources, ", "));
}

static bool is_shown(const struct setup_item *item) {
    return item->kind == SETUP_PACKAGES ? item->sources.count > 0 : item->kind != SETUP_FILE || item->value;
}

static void add_toolchains(struct buffer *out, const struct setup *setup) {
    const char *previous = NULL;
    EACH (item, &setup->items) {
        if (!is_shown(item)) continue;
        if (!previous) buffer_printf(out, "toolchains:\n");
        if (!previous || !text_equal(previous, entry_name(item)))
            add_line(out, text_format("  %s:", entry_name(item)), "",
                     &(struct origin){.source = item->entry ? item->entry->source
                                                            : "what the programs there need"});
        previous = entry_name(item);
        buffer_printf(out, "    %s %s\n", setup_item_tokens[item->kind], text_printable(item_text(item)));
    }
}

const char *policy_show_text(const struct policy *policy) {
    struct buffer out = {0};
    buffer_printf(&out, "sources, broadest first:\n");
    EACH (source, &policy->sources) buffer_printf(&out, "  %s\n", text_printable(*source));
    for (enum list_id id = 0; id < LIST_COUNT; id++) add_list(&out, policy->effective, id);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &policy->effective->settings[id];
        if (setting->stated)
            add_line(&out, text_format("%s: %s", setting_info[id].key, setting_text(id, setting->value)), "",
                     &setting->origin);
    }
    add_toolchains(&out, &policy->setup);
    return buffer_text(&out);
}

static struct json_object *sourced(const char *value, const struct origin *origin) {
    struct json_object *object = json_object_new_object();
    json_set(object, "value", json_new_text(value));
    json_set(object, "origin", json_new_text(origin_text(origin)));
    return object;
}

/* The object at a dotted key, made where it is missing. */
static struct json_object *section_of(struct json_object *node, const char *key) {
    strings path = text_split(key, '.');
    for (size_t i = 0; i + 1 < path.count; i++) {
        struct json_object *child = json_object_object_get(node, path.items[i]);
        node = child ? child : json_set(node, path.items[i], json_object_new_object());
    }
    return node;
}

const char *policy_show_json(const struct policy *policy) {
    struct json_object *root = json_object_new_object();
    json_set(root, "sources", json_new_texts(&policy->sources));
    for (enum list_id id = 0; id < LIST_COUNT; id++) {
        const struct list *list = &policy->effective->lists[id];
        struct json_object *node = json_set(section_of(root, list_info[id].key), key_name(list_info[id].key),
                                            json_object_new_object());
        json_set(node, "state", json_new_text(state_tokens[list->state]));
        struct json_object *entries = json_set(node, "rules", json_object_new_array());
        EACH (rule, &list->rules) {
            struct json_object *entry = json_append(entries, sourced(rule_text(id, rule), &rule->origin));
            if (rule->request) json_set(entry, "tier", json_object_new_uint64(rule->tier));
            if (id == LIST_BROKERED)
                json_set(entry, "exclusive", json_object_new_boolean(rule->exclusive != EXCLUSIVE_FALSE));
            if (rule->place && !rule->pattern.base)
                json_set(entry, "exists", json_object_new_boolean(rule->place->mode != 0));
        }
    }
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &policy->effective->settings[id];
        json_set(section_of(root, setting_info[id].key), key_name(setting_info[id].key),
                 setting->stated ? sourced(setting_text(id, setting->value), &setting->origin) : NULL);
    }
    struct json_object *toolchains = json_set(root, "toolchains", json_object_new_array());
    EACH (item, &policy->setup.items) {
        if (!is_shown(item)) continue;
        struct json_object *entry = json_append(toolchains, json_object_new_object());
        json_set(entry, "toolchain", json_new_text(entry_name(item)));
        json_set(entry, "action", json_new_text(setup_item_tokens[item->kind]));
        json_set(entry, "value", json_new_text(item_text(item)));
    }
    return json_finish(root);
}
