#include "policy/tool/permissions.h"

#include <fnmatch.h>

static const char *const permission_words[] = {
    [PERMISSION_DENY] = "denied", [PERMISSION_ASK] = "needs approval", [PERMISSION_ALLOW] = "allowed"};

/* What ${NAME} stands for, or NULL if the mapping is not for this tool. */
static const char *name_in(const struct tool_mapping *mapping, const char *tool) {
    EACH (pattern, &mapping->tools)
        if (fnmatch(*pattern, tool, 0) == 0)
            return text_ends_with(*pattern, ":*") && strchr(tool, ':') ? strchr(tool, ':') + 1 : tool;
    return NULL;
}

static strings keys_of(const char *dotted, const char *name) {
    strings keys = text_split(dotted, '.');
    EACH (key, &keys) *key = text_replace(*key, "${NAME}", name);
    return keys;
}

static bool is_set(const struct user_settings *settings, const struct tool_mapping *mapping,
                   const char *name) {
    const strings keys = keys_of(mapping->if_set, name);
    struct json_object *value = NULL;
    EACH (file, &settings->files)
        if (text_equal(file->path, mapping->file)) value = file->tree;
    EACH (key, &keys) value = json_object_object_get(value, *key);
    return value;
}

static struct json_object *value_of(const struct node *node, const char *name) {
    if (node->kind == NODE_LIST) {
        struct json_object *array = json_object_new_array();
        EACH (item, &node->children) json_append(array, value_of(*item, name));
        return array;
    }
    if (!node->quoted && (text_equal(node->text, "true") || text_equal(node->text, "false")))
        return json_object_new_boolean(*node->text == 't');
    return json_new_exact_text(text_replace(node->text, "${NAME}", name));
}

static void assign(struct json_object *tree, const struct node *pair, const char *name) {
    const strings keys = keys_of(pair->key->text, name);
    struct json_object *addition = settings_new(), *parent = addition;
    for (size_t i = 0; i < keys.count; i++)
        parent = json_set(parent, keys.items[i],
                          i + 1 < keys.count ? json_object_new_object() : value_of(pair, name));
    settings_overlay(tree, addition, true);
}

static bool map_rule(const struct tool *tool, const struct tool_rule *rule, struct user_settings *settings) {
    EACH (mapping, &tool->mappings) {
        const char *name = name_in(mapping, rule->name);
        const struct node *pairs = mapping->settings[rule->permission];
        if (!name || !*name || !pairs || (mapping->if_set && !is_set(settings, mapping, name))) continue;
        EACH (pair, &pairs->children) assign(user_settings_of(settings, mapping->file), *pair, name);
        return true;
    }
    return false;
}

/* The strictest document decides. A system policy may permit a tool, but that does not waive the user's
 * prompt. */
static bool has_effect(const struct document *effective, const struct tool_rule *rule) {
    EACH (other, &effective->tool_rules)
        if (text_equal(other->name, rule->name) && other->permission < rule->permission) return false;
    return rule->permission != PERMISSION_ALLOW || rule->origin.author != BY_SYSTEM;
}

static void forget_summaries(strings *unmapped) {
    strings kept = {0};
    EACH (line, unmapped)
        if (!text_after(*line, UNMAPPED_TOOLS)) PUSH(&kept, *line);
    *unmapped = kept;
}

const char *permissions_map(const struct sources *sources, const struct document *effective,
                            struct user_settings *settings) {
    const struct tool *tool = sources->tool;
    strings *unmapped = &sources->spec->unmapped, mapped = {0}, unheld = {0};
    if (!tool->mappings.count) return "";
    forget_summaries(unmapped);
    /* From the most lenient, so that the strictest is the last to set a key. */
    for (int permission = PERMISSION_COUNT; permission--;)
        EACH (rule, &effective->tool_rules) {
            if ((int)rule->permission != permission) continue;
            const char *what = text_format("%s (%s)", rule->name, permission_words[permission]);
            if (rule->has_limits)
                PUSH(unmapped,
                     text_format(UNMAPPED_TOOLS "%s: only a gateway enforces its limits", rule->name));
            if (!has_effect(effective, rule) || strings_contain(&mapped, what)) continue;
            if (map_rule(tool, rule, settings)) {
                PUSH(&mapped, what);
                continue;
            }
            PUSH(unmapped, text_format(UNMAPPED_TOOLS "%s: %s has no setting for this", what, tool->name));
            if (permission != PERMISSION_ALLOW) PUSH(&unheld, what);
        }
    strings_sort_unique(unmapped);
    strings_sort_unique(&mapped);
    if (unheld.count)
        PUSH(&sources->spec->warnings,
             text_format(
                 "%s has no setting for these of the policy's tools, so only a gateway enforces them: %s",
                 tool->name, strings_join(&unheld, ", ")));
    return strings_join(&mapped, "\n");
}
